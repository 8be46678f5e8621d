<View style="display:flex;gap:56px;align-items:flex-start">
  <View style="flex:0 1 calc((100vh - 150px) * 1.00);min-width:0">
    <Image name="image" value="$image" width="100%" maxWidth="100%" maxHeight="calc(100vh - 150px)" defaultZoom="fit" zoom="true" zoomControl="true" rotateControl="false" smoothing="false" />
  </View>
  <View style="flex:1 0 260px">
    <RectangleLabels name="label" toName="image" canRotate="false" strokeWidth="2" opacity="0.1" showInline="true">
      <Label value="vehicle" background="#ffb966" hotkey="1" />
      <Label value="building" background="#8c66ff" hotkey="2" />
      <Label value="aircraft" background="#6dff66" hotkey="3" />
    </RectangleLabels>
    <Choices name="verdict" toName="image">
      <Choice value="Reject image" hotkey="x" />
    </Choices>
    <Header value="Why this image" size="5" />
    <Header value="$why" size="6" style="font-size:16px;font-weight:400;margin:0 0 16px" />
    <Header value="How to review" size="5" />
    <Header value="Every object needs one tight box of the right class. If that is so, press Ctrl+Enter." size="6" style="font-size:13px;font-weight:400;margin:6px 0" />
    <Header value="Draw: press the class's key, then drag. Change: click a box, then drag it or press a class's key." size="6" style="font-size:13px;font-weight:400;margin:6px 0" />
    <Header value="Delete: click a box, then press Backspace. If there is no object, delete every box and submit." size="6" style="font-size:13px;font-weight:400;margin:6px 0" />
    <Header value="Garbled or unusable picture: press X, then submit. Unsure, or no picture: press Skip." size="6" style="font-size:13px;font-weight:400;margin:6px 0" />
  </View>
</View>
