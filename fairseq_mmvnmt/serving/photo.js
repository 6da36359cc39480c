// The photograph stays in the browser, and travels with each request as the data of its event.
// Gradio would keep an upload on disk, and a component's value in the visitor's session.
// It runs this script with `element`, `props` and `trigger`.
const [label, input, hint, preview, remove, fault] = ["label", "input", "span", "img", "button", ".fault"]
  .map((selector) => element.querySelector(selector));
let photo = null; // in base64

const submit = () => trigger("submit", { photo });

function show(url) {
  photo = url && url.slice(url.indexOf(",") + 1);
  if (url) preview.src = url;
  preview.hidden = remove.hidden = !url;
  hint.hidden = Boolean(url);
  input.value = fault.textContent = "";
  submit();
}

function take(file) {
  if (!file) return;
  if (file.size > props.max_bytes) {
    show(null);
    fault.textContent = `That file is over the limit of ${props.max_bytes / 1e6} MB.`;
    return;
  }
  const reader = new FileReader();
  reader.onload = () => show(reader.result);
  reader.readAsDataURL(file);
}

input.addEventListener("change", () => take(input.files[0]));
remove.addEventListener("click", () => show(null));
label.addEventListener("dragover", (event) => event.preventDefault());
label.addEventListener("drop", (event) => {
  event.preventDefault();
  take(event.dataTransfer.files[0]);
});
window.addEventListener("translate", submit);
