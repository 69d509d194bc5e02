const slider = document.getElementById("slider");
const images = document.querySelectorAll(".frame");

function show() {
  images.forEach((image, index) => (image.hidden = index !== slider.valueAsNumber));
  document.getElementById("caption").textContent = images[slider.valueAsNumber].alt;
}

slider.addEventListener("input", show);
show();
