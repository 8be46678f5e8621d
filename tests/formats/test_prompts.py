"""The prompts that come with generated pictures, and the classes that they name."""

import json

import pytest
from helpers import noise
from PIL import Image
from PIL.PngImagePlugin import PngInfo

from boxvet.formats.generated import find_generated
from boxvet.formats.prompts import png_text, read_prompts
from boxvet.labeling.maths.prompted import classes_named

SETTINGS = "Steps: 20, Sampler: Euler a, CFG scale: 7, Seed: 1"


def graph(**nodes):
    return json.dumps({key: {"class_type": kind, "inputs": inputs} for key, (kind, inputs) in nodes.items()})


CONTROLLED = graph(
    bad=("CLIPTextEncode", {"text": "a dog", "clip": ["model", 1]}),
    good=("CLIPTextEncodeSDXL", {"text_g": ["typed", 0], "text_l": "a cat"}),
    typed=("PrimitiveString", {"value": "a cat"}),
    control=("ControlNetApplyAdvanced", {"positive": ["good", 0], "negative": ["bad", 0]}),
    sampler=("KSampler", {"positive": ["control", 0], "negative": ["control", 1], "sampler_name": "euler"}),
)
FLUX = graph(
    text=("CLIPTextEncode", {"text": "a cat"}),
    guidance=("FluxGuidance", {"conditioning": ["text", 0], "conditioning_2": ["guidance", 0]}),
    guider=("BasicGuider", {"conditioning": ["guidance", 0]}),
)


def save(file, **texts):
    chunks = PngInfo()
    for keyword, text in texts.items():
        chunks.add_text(keyword, text)
    file.parent.mkdir(parents=True, exist_ok=True)
    Image.new("RGB", (8, 8)).save(file, pnginfo=chunks)


def prompts_of(folder, files=None):
    for name, content in (files or {}).items():
        (folder / name).write_bytes(content if isinstance(content, bytes) else content.encode())
    found = find_generated(folder, folder)
    return read_prompts(found), found.findings


@pytest.mark.parametrize(
    ("texts", "prompt"),
    [
        ({"parameters": f"a\ncat\nNegative prompt: a dog\n{SETTINGS}"}, "a cat"),
        ({"parameters": f"[a] 猫\n{SETTINGS}"}, "[a] 猫"),
        ({"parameters": f"Negative prompt: a dog\n{SETTINGS}"}, None),
        ({"parameters": '{"sui_image_params": {"prompt": "a cat"}}'}, "a cat"),
        ({"prompt": CONTROLLED}, "a cat"),
        ({"prompt": FLUX}, "a cat"),
        ({"prompt": FLUX[:-5]}, None),
        ({"invokeai_metadata": '{"negative_prompt": "a dog", "positive_prompt": "a cat"}'}, "a cat"),
        ({"sd-metadata": '{"image": {"prompt": [{"prompt": "a cat", "weight": 1}]}}'}, "a cat"),
        ({"Comment": "x" * 2000, "Description": "a \x1b[31mcat\x07\u202e"}, "a cat"),
        ({"prompt": "{cat|dog}" + "!" * 2000}, "{cat|dog}" + "!" * 991),
        ({"Software": "paint"}, None),
    ],
)
def test_png_text(tmp_path, texts, prompt):
    save(tmp_path / "1.png", **texts)
    assert prompts_of(tmp_path)[0].get("1.png") == prompt


def test_pictures_without_text_are_not_opened(tmp_path, monkeypatch):
    noise(tmp_path / "1.png", 1)
    noise(tmp_path / "2.jpg", 2)
    monkeypatch.delattr(png_text, "open_picture")
    assert prompts_of(tmp_path) == ({}, [])


def test_a_damaged_picture_has_no_prompt(tmp_path):
    assert prompts_of(tmp_path, {"1.png": b"tEXt", "2.png": b""}) == ({}, [])


@pytest.mark.parametrize(
    ("files", "prompt"),
    [
        ({"1.txt": "2 cats\r\n"}, "2 cats"),
        ({"1.png.txt": f"a cat\r\nNegative prompt: a dog\r\n{SETTINGS}"}, "a cat"),
        ({"1.txt": "0 0.5 0.5 0.2 0.2\n"}, "inside"),
        ({"1.json": '{"seed": 1, "prompt": "a cat"}'}, "a cat"),
        ({"1.json": '{"shapes": []}'}, "inside"),
        ({"1.json": "[1, 2]"}, "inside"),
        ({"1.txt": "beside", "metadata.csv": 'file_name,text\n1.png,"a cat, asleep"\n9.png,other'}, "a cat, asleep"),
        ({"Prompts.csv": "\ufeffRun 3\n\nFile Name;Prompt\nout\\1.png;a cat, asleep\n;\n"}, "a cat, asleep"),
        ({"metadata.jsonl": '\n{"file_name": "1.png", "caption": ["a cat", "a pet"]}\n'}, "a cat"),
    ],
)
def test_side_files_and_tables_outrank_png_text(tmp_path, files, prompt):
    save(tmp_path / "1.png", prompt="inside")
    assert prompts_of(tmp_path, files) == ({"1.png": prompt}, [])


def test_a_table_speaks_only_of_its_own_folder(tmp_path):
    for name in ("a/1.png", "b/1.png", "b/2.png"):
        save(tmp_path / name)
    tables = {"a/metadata.csv": "file,text\n1.png,near\n2.png,absent", "prompts.csv": "file,text\nb/2,far\n1.png,which"}
    assert prompts_of(tmp_path, tables)[0] == {"a/1.png": "near", "b/2.png": "far"}


@pytest.mark.parametrize(
    ("name", "content", "reason"),
    [
        ("metadata.csv", "seed,steps\n1,2", "needs a column named file_name"),
        ("metadata.csv", "file_name,text\n1.png,a cat, asleep", "line 1 below the header: more values"),
        ("metadata.csv", 'file_name,text\n1.png,"a cat\n2.png,a dog', "quote"),
        ("metadata.csv", "file_name,text\n7.png,a cat", "names 7.png, but the pictures are 1.png"),
        ("metadata.csv", "file_name,text".encode("utf-16"), "not UTF-8"),
        ("metadata.jsonl", '{"file_name": "1.png"}\n{"file', "line 2"),
        ("metadata.jsonl", "[1]", "not laid out"),
        ("1.json", '{"prompt": ', "not valid"),
    ],
)
def test_a_damaged_file_becomes_a_finding(tmp_path, name, content, reason):
    save(tmp_path / "1.png", prompt="inside")
    prompts, (finding,) = prompts_of(tmp_path, {name: content})
    assert prompts == {"1.png": "inside"}
    assert (finding.what, finding.source) == ("prompts not read", name)
    assert reason in finding.detail


CLASSES = ["fish", "jellyfish", "Speed Limit 10", "Speed Limit 100", "hot_dog", "dog", "person", "Platelets", "bus"]


@pytest.mark.parametrize(
    ("prompt", "names"),
    [
        ("", []),
        ("two Jellyfishes, fishing", ["jellyfish"]),
        ("a (speed-limit 100:1.2) sign", ["Speed Limit 100"]),
        ("people with hot dogs", ["hot_dog", "person"]),
        ("a hot dog and a DOG's fish", ["fish", "hot_dog", "dog"]),
        ("buses, a platelet, speed limit", ["Platelets", "bus"]),
    ],
)
def test_classes_named(prompt, names):
    assert [CLASSES[class_id] for class_id in classes_named(prompt, CLASSES)] == names
