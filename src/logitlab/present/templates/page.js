"use strict";

function followSlider(slider) {
  const steps = JSON.parse(slider.querySelector("script").textContent);
  const input = slider.querySelector("input");
  const each = (selector, act) => slider.querySelectorAll(selector).forEach(act);
  const show = () => {
    const step = steps[input.value];
    input.setAttribute("aria-valuetext", step.threshold);
    each("[data-show]", (cell) => (cell.textContent = step[cell.dataset.show]));
    each("[data-count]", (cell) => (cell.textContent = Math.round(step[cell.dataset.count]).toLocaleString("en")));
    each("[data-share]", (cell) => {
      const share = step[cell.dataset.share];
      cell.textContent = share === null ? "–" : (100 * share).toFixed(1) + "%";
    });
    each("circle", (point) => {
      const [x, y] = [step[point.dataset.x], step[point.dataset.y]];
      const place = point.previousElementSibling.transform.baseVal.consolidate().matrix;
      point.setAttribute("visibility", x === null || y === null ? "hidden" : "visible");
      point.setAttribute("cx", place.e + place.a * x);
      point.setAttribute("cy", place.f + place.d * y);
    });
  };
  input.addEventListener("input", show);
  show();
}

function asPng(image) {
  const scale = 3;
  const canvas = document.createElement("canvas");
  [canvas.width, canvas.height] = [scale * image.naturalWidth, scale * image.naturalHeight];
  canvas.getContext("2d").drawImage(image, 0, 0, canvas.width, canvas.height);
  return canvas.toDataURL("image/png");
}

document.querySelectorAll("#slider").forEach(followSlider);
document.querySelectorAll("[data-save]").forEach((button) =>
  button.addEventListener("click", () => {
    const image = button.closest("figure").querySelector("img");
    const link = document.createElement("a");
    link.download = `${button.dataset.name}.${button.dataset.save}`;
    link.href = button.dataset.save === "svg" ? image.src : asPng(image);
    link.click();
  }),
);
