// Mends what a project's configuration cannot reach in Label Studio's editor. launcher.py adds this script to the
// embedded server's pages. It leans on the editor's internals, which is safe as that server's version is pinned.
"use strict";
{
  const CLICK_PIXELS = 3;
  const HANDLE_PIXELS = 10;
  const TAG_HEIGHT = 13;
  const TOAST_DELAY_MS = 400;

  // What the button "Label All Tasks" stores. Without it, a link to the queue obeys the filters of the table of tasks.
  localStorage.setItem("dm:labelstream:mode", "all");

  /** The picture that is open in one of boxvet's projects, once it has loaded. */
  function openPicture() {
    if (!document.querySelector(".boxvet-picture .konvajs-content")) return null;
    const picture = window.Htx?.annotationStore?.selected?.names.get("image");
    return picture?.stageRef ? picture : null;
  }

  /** The boxes that can be seen, with their edges in the canvas's pixels. */
  function visibleBoxes(picture) {
    const onCanvas = (x, y) => picture.zoomOriginalCoords([picture.internalToCanvasX(x), picture.internalToCanvasY(y)]);
    return picture.regs
      .filter((region) => !region.hidden && region.labels?.length && region.bboxCoords)
      .map((region) => {
        const [left, top] = onCanvas(region.bboxCoords.left, region.bboxCoords.top);
        const [right, bottom] = onCanvas(region.bboxCoords.right, region.bboxCoords.bottom);
        return { region, left, top, right, bottom, area: (right - left) * (bottom - top) };
      })
      .sort((one, other) => one.area - other.area);
  }

  // A class's key changes a box only straight after it was selected. Once the box has been moved or relabelled, the key
  // is meant for the next box.

  let selectionAtFirst = { ids: "", looks: "" };

  function selectionNow(picture) {
    const regions = picture.selectedRegions;
    return {
      ids: regions.map((region) => region.id).join(),
      looks: JSON.stringify(regions.map((region) => [region.labels, region.bboxCoords])),
    };
  }

  function noteSelection(picture) {
    const now = selectionNow(picture);
    if (now.ids !== selectionAtFirst.ids) selectionAtFirst = now;
  }

  function letGoOfChangedBox(picture) {
    noteSelection(picture);
    if (selectionNow(picture).looks !== selectionAtFirst.looks) picture.annotation.unselectAll();
  }

  function onKeyDown(event, picture) {
    const isTyping = event.target.matches("input, textarea");
    const isChord = event.ctrlKey || event.metaKey || event.altKey;
    if (/^(Key|Digit|Numpad)/.test(event.code) && !isTyping && !isChord) letGoOfChangedBox(picture);
  }

  // With a class chosen, a drag draws, wherever it starts. Only a selected box moves. A click selects the smallest box
  // under the pointer, so that no box is out of reach behind a larger one.

  let press = null;

  function isOver(event, box, margin) {
    const [x, y] = [event.offsetX, event.offsetY];
    return box.left - margin <= x && x <= box.right + margin && box.top - margin <= y && y <= box.bottom + margin;
  }

  function onMouseDown(event, picture) {
    press = null;
    if (event.target.closest(".lsf-label")) letGoOfChangedBox(picture);
    const annotation = picture.annotation;
    const canDraw = picture.getToolsManager().findSelectedTool()?.isDrawingTool;
    if (!event.target.closest(".konvajs-content") || !canDraw || event.button !== 0 || event.shiftKey) return;
    if (annotation.isDrawing || annotation.isLinkingMode) return;

    noteSelection(picture);
    const boxes = visibleBoxes(picture);
    for (const { region } of boxes) region.shapeRef?.draggable(region.inSelection && !region.isReadOnly());
    const isChord = event.ctrlKey || event.metaKey;
    const isOnSelection = boxes.some((box) => box.region.inSelection && isOver(event, box, HANDLE_PIXELS));
    if (annotation.hasSelection && !isOnSelection && !isChord) annotation.unselectAll();

    if (!annotation.hasSelection && picture.activeStates().length) {
      // With Ctrl held, the editor draws over other boxes.
      Object.defineProperty(event, "ctrlKey", { value: true });
    } else if (!isChord) {
      press = { x: event.clientX, y: event.clientY, box: boxes.find((box) => isOver(event, box, CLICK_PIXELS)) };
    }
  }

  function onMouseUp(event, picture) {
    if (!press) return;
    const { x, y, box } = press;
    press = null;
    // The editor would select the box on top, even at the end of a drag.
    picture.setSkipInteractions(true);
    if (box && Math.hypot(event.clientX - x, event.clientY - y) < CLICK_PIXELS) {
      picture.annotation.selectAreas([box.region]);
      selectionAtFirst = selectionNow(picture);
    }
  }

  for (const [type, handle] of Object.entries({ keydown: onKeyDown, mousedown: onMouseDown, mouseup: onMouseUp })) {
    const beforeTheEditor = { capture: true };
    window.addEventListener(type, (event) => openPicture() && handle(event, openPicture()), beforeTheEditor);
  }

  // Class names on the boxes. The editor's own are off by default, cut to the box's width and lost at the top edge.

  const nameCanvas = document.createElement("canvas");
  nameCanvas.className = "boxvet-names";
  nameCanvas.style = "position: absolute; inset: 0; width: 100%; height: 100%; z-index: 1; pointer-events: none";

  function sharedArea(one, other) {
    const width = Math.min(one.right, other.right) - Math.max(one.left, other.left);
    const height = Math.min(one.bottom, other.bottom) - Math.max(one.top, other.top);
    return Math.max(width, 0) * Math.max(height, 0);
  }

  /** The corner of the box at which its name hides least of the other names, and then of the other boxes. */
  function placeTag(box, width, stage, tags, boxes) {
    const gap = box.region.inSelection ? HANDLE_PIXELS / 2 : 0;
    let best = null;
    for (const y of [box.top - TAG_HEIGHT - gap, box.bottom + gap, box.top, box.bottom - TAG_HEIGHT]) {
      for (const x of [box.left, box.right - width]) {
        const left = Math.max(0, Math.min(x, stage.width() - width));
        const top = Math.max(0, Math.min(y, stage.height() - TAG_HEIGHT));
        const place = { left, top, right: left + width, bottom: top + TAG_HEIGHT, cost: 0 };
        for (const tag of tags) place.cost += sharedArea(place, tag);
        for (const other of boxes) place.cost += (100 * sharedArea(place, other)) / (other.area + 1);
        if (!best || place.cost < best.cost - 1) best = place;
      }
    }
    return best;
  }

  function drawNames(picture) {
    const stage = picture.stageRef;
    if (nameCanvas.parentNode !== stage.content) stage.content.append(nameCanvas);
    nameCanvas.width = stage.width() * devicePixelRatio;
    nameCanvas.height = stage.height() * devicePixelRatio;
    if (window.Htx.settings.showLabels) return;

    const pen = nameCanvas.getContext("2d");
    pen.scale(devicePixelRatio, devicePixelRatio);
    pen.font = "11px sans-serif";
    pen.textBaseline = "middle";
    const inView = { left: 0, top: 0, right: stage.width(), bottom: stage.height() };
    const boxes = visibleBoxes(picture).filter((box) => sharedArea(box, inView) > 0);
    const tags = [];
    for (const box of boxes) {
      const name = box.region.labels.join(", ");
      const width = pen.measureText(name).width + 4;
      const tag = placeTag(box, width, stage, tags, boxes);
      tags.push(tag);
      pen.fillStyle = box.region.getOneColor();
      pen.globalAlpha = 0.8;
      pen.fillRect(tag.left, tag.top, width, TAG_HEIGHT);
      pen.fillStyle = "black";
      pen.globalAlpha = 1;
      pen.fillText(name, tag.left + 2, tag.top + TAG_HEIGHT / 2 + 1);
    }
  }

  // The editor keeps its zoom when the window shrinks, which cuts off the edges of a small picture.

  const fittedZooms = new WeakMap();

  function keepFitted(picture) {
    const wasFitted = fittedZooms.get(picture) === picture.currentZoom;
    if (wasFitted && picture.currentZoom !== Math.max(picture.maxScale, 1)) picture.sizeToFit();
    fittedZooms.set(picture, Math.max(picture.maxScale, 1));
  }

  /** Konva is the library that the editor draws with, layer by layer. */
  function followDrawing(layerPrototype) {
    const drawScene = layerPrototype.drawScene;
    let isDue = false;
    layerPrototype.drawScene = function (...options) {
      if (!isDue) queueMicrotask(afterDrawing);
      isDue = true;
      return drawScene.apply(this, options);
    };

    function afterDrawing() {
      const picture = openPicture();
      isDue = false;
      if (!picture) return;
      keepFitted(picture);
      drawNames(picture);
    }
  }

  // From a submit to the next picture, most of the editor's time goes to work that nobody sees.

  function skipNeedlessPages(wrapperPrototype) {
    const { setLoading, setLSFTask, showOperationToast, loadUserLabels } = wrapperPrototype;

    // Each request ends and restarts the loading, which would build the old picture's page anew. Putting the change
    // off for an instant spares that, and lets the answer leave before the page is taken down.
    let pendingChange;
    wrapperPrototype.setLoading = function (isLoading, isNewTask) {
      clearTimeout(pendingChange);
      const isUrgent = !this.labelStream || isNewTask !== undefined;
      if (isUrgent) setLoading.call(this, isLoading, isNewTask);
      else pendingChange = setTimeout(() => this.lsfInstance && setLoading.call(this, isLoading));
    };

    // It waits for two frames so that its spinner shows, which in the queue has long been showing.
    wrapperPrototype.setLSFTask = function (...options) {
      const requestFrame = window.requestAnimationFrame;
      if (this.lsf?.isLoading) window.requestAnimationFrame = (callback) => callback(performance.now());
      try {
        return setLSFTask.apply(this, options);
      } finally {
        window.requestAnimationFrame = requestFrame;
      }
    };

    // The note that an answer was saved can wait for the picture. An error cannot.
    wrapperPrototype.showOperationToast = function (status, ...options) {
      setTimeout(() => showOperationToast.call(this, status, ...options), status < 300 ? TOAST_DELAY_MS : 0);
    };

    // Only a taxonomy has labels that users add.
    wrapperPrototype.loadUserLabels = async function () {
      if (this.lsfConfig.includes("<Taxonomy")) await loadUserLabels.call(this);
    };
  }

  function skipNeedlessPixels(Konva) {
    // Each use of a canvas after a change of its size allocates its pixels, and a picture has a dozen canvases.
    const canvasPrototype = Object.getPrototypeOf(Object.getPrototypeOf(new Konva.Layer().getCanvas()));
    canvasPrototype.setSize = function (width = 0, height = 0) {
      this.width = this._canvas.width = width * this.pixelRatio;
      this.height = this._canvas.height = height * this.pixelRatio;
      Object.assign(this._canvas.style, { width: `${width}px`, height: `${height}px` });
      if (this.pixelRatio !== 1) this.getContext()._context.scale(this.pixelRatio, this.pixelRatio);
    };

    const usedLayers = new WeakSet();
    for (const name of ["drawScene", "drawHit"]) {
      const draw = Konva.Layer.prototype[name];
      Konva.Layer.prototype[name] = function (...options) {
        if (this.visible() && this.findOne("Shape")) usedLayers.add(this);
        return usedLayers.has(this) ? draw.apply(this, options) : this;
      };
    }

    // The picture is copied and filtered pixel by pixel, for sliders that it has only if the owner added them.
    const cache = Konva.Image.prototype.cache;
    Konva.Image.prototype.cache = function (...options) {
      const picture = openPicture();
      const isPlain = picture && !picture.brightnesscontrol && !picture.contrastcontrol;
      return isPlain ? this : cache.apply(this, options);
    };
  }

  // The editor's code is fetched only when a project is opened.
  const waiting = setInterval(() => {
    const wrapper = window.dataManager?.lsf;
    if (!wrapper || !window.Konva) return;
    clearInterval(waiting);
    skipNeedlessPages(Object.getPrototypeOf(wrapper));
    skipNeedlessPixels(window.Konva);
    followDrawing(window.Konva.Layer.prototype);
    openPicture()?.stageRef.draw();
  }, 50);

  const style = document.head.appendChild(document.createElement("style"));
  // A spinner that shows for a quarter of a second only flickers.
  style.textContent = `
    .boxvet-names-tip { display: none }
    .lsf-label-view .ant-spin { animation: 1s boxvet-unseen }
    @keyframes boxvet-unseen { from, to { visibility: hidden } }`;
}
