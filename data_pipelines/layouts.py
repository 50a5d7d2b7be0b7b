"""Each data set's layout in words, for a user whose folders are in another."""

# By the data set's folder.
_LAYOUTS = {
    "mvtec": "{name}/train/good/, {name}/test/good/ and {name}/test/<kind of defect>/, with any "
    "masks in {name}/ground_truth/<kind of defect>/",
    "nanotwice": "Normal/ and Anomalous/images/, with masks in Anomalous/gt/",
    "dagm": "{name}/Train/ and {name}/Test/, each with masks and Labels.txt in Label/",
    "kolektor": "kos01/, kos02/ and so on, with a mask like Part0_label.bmp beside each",
    "micro_surface": "{name}/, with a PNG mask beside each",
}


def needed_layout(set_folder: str, name: str = "<category>") -> str:
    places = _LAYOUTS.get(set_folder, f"{set_folder}/, as they are published").format(name=name)
    return f"the layout needed is images in {places}"
