"""The page's layout in Gradio, and its one action."""

import base64
from pathlib import Path

import gradio as gr
import jinja2

from fairseq_mmvnmt.errors import InputError
from fairseq_mmvnmt.evaluation import report
from fairseq_mmvnmt.inference.translator import Translator
from fairseq_mmvnmt.serving.answer import answers
from fairseq_mmvnmt.serving.limits import MAX_CHARACTERS, MAX_PHOTO_BYTES, MAX_WAITING

_FOLDER = Path(__file__).parent
STYLE = _FOLDER / "page.css"


def build_page(translator: Translator) -> gr.Blocks:
    engine = translator.engine
    needs = engine.image_needs(translator.conditions)
    template = _templates().get_template(
        "answer.html",
        globals={
            "reads_images": bool(needs),
            "absence_learnt": all(one.may_be_absent for one in needs),
            "is_ensemble": len(engine.models) > 1,
        },
    )

    def translate(text: str, event: gr.EventData) -> str:
        photo = None if event.photo is None else base64.b64decode(event.photo)
        try:
            return template.render(answers=answers(translator, text, photo), fault=None)
        except InputError as error:
            return template.render(answers=[], fault=error)

    with gr.Blocks(title="mmvnmt", analytics_enabled=False) as page, gr.Row():
        with gr.Column(scale=2):
            photo = gr.HTML(
                html_template=(_FOLDER / "photo.html").read_text("utf-8"),
                js_on_load=(_FOLDER / "photo.js").read_text("utf-8"),
                visible=True if needs else "hidden",  # its script still sends the requests
                apply_default_css=False,
                elem_id="photo",
                max_bytes=MAX_PHOTO_BYTES,
            )
            text = gr.Textbox(
                label=f"A sentence to translate from {engine.source.language} "
                f"into {engine.target.language}",
                info=None if needs else "This model translates without a photograph.",
                max_length=MAX_CHARACTERS,
                autofocus=True,
                elem_id="sentence",
            )
            button = gr.Button("Translate", variant="primary", elem_id="translate")
        with gr.Column(scale=3):
            answer = gr.HTML(apply_default_css=False, elem_id="answer")
        gr.on([text.submit, button.click], js="() => { dispatchEvent(new Event('translate')) }")
        photo.submit(translate, text, answer, trigger_mode="always_last", api_visibility="private")
    page.state_session_capacity = MAX_WAITING  # Gradio holds each session's last text and answer
    return page.queue(max_size=MAX_WAITING, default_concurrency_limit=1)


def _templates() -> jinja2.Environment:
    return jinja2.Environment(
        loader=jinja2.FileSystemLoader([_FOLDER, *report.__path__]),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
    )
