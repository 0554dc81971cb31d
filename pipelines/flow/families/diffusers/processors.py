"""Loading the processors of transformers' that pipelines name, without torchvision.

A processor joins a tokenizer to parts that prepare images and videos. Those may need torchvision,
so each processor is loaded with only the parts that its pipeline uses.
"""

from pathlib import Path
from typing import Any


def load_processor(class_name: str, folder: Path) -> Any:
    """Load a processor, or what does its work in a pipeline that draws pictures."""
    import transformers

    if class_name == "PixtralProcessor":  # FLUX.2 [dev] shows it images only to rewrite a prompt
        tokenizer = transformers.AutoTokenizer.from_pretrained(folder, trust_remote_code=False)
        settings, _ = transformers.ProcessorMixin.get_processor_dict(folder)
        tokenizer.chat_template = settings.get("chat_template") or tokenizer.chat_template
        return tokenizer

    processor_class = getattr(transformers, class_name)
    if issubclass(processor_class, transformers.ProcessorMixin):
        parts = [part for part in processor_class.get_attributes() if part != "video_processor"]
        without_video = {"get_attributes": staticmethod(lambda: parts)}
        processor_class = type(class_name, (processor_class,), without_video)
    return processor_class.from_pretrained(folder, trust_remote_code=False)
