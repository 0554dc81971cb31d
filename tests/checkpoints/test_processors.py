import json

from PIL import Image

from pipelines.flow.families.diffusers.processors import load_processor
from tests import tiny_pipelines


def test_qwens_processor_reads_text_and_images_without_its_video_part(tmp_path):
    tokenizer = tiny_pipelines.tokenizer()
    tokenizer.add_tokens(["<|image_pad|>", "<|video_pad|>"], special_tokens=True)
    tokenizer.save_pretrained(tmp_path)
    images = {"image_processor_type": "Qwen2VLImageProcessorFast", "min_pixels": 56 * 56}
    (tmp_path / "preprocessor_config.json").write_text(json.dumps(images))
    videos = {"video_processor_type": "Qwen2VLVideoProcessor"}
    (tmp_path / "video_preprocessor_config.json").write_text(json.dumps(videos))

    processor = load_processor("Qwen2VLProcessor", tmp_path)
    inputs = processor(text=["a <|image_pad|> cat"], images=Image.new("RGB", (56, 56)))
    assert inputs["image_grid_thw"].tolist() == [[1, 4, 4]]  # patches of 14, merged 2 x 2
    assert len(inputs["input_ids"][0]) == 2 + 4
