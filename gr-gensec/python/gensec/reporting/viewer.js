// Draws the report's point clouds. It renders in software with a depth buffer, because browsers allow a page only
// about 16 WebGL contexts. page.html defines STEPS_PER_RADIUS, and viewer_data.py describes each canvas's data.

// The RGB color of a cloud that has no colors, by the class of its canvas.
const DEFAULT_COLORS = { sent: [110, 160, 225], received: [240, 150, 90] };
// The RGB colors of zero, half-scale and full-scale error. The legend in page.html has the same gradient.
const ERROR_COLOR_STOPS = [[205, 215, 230], [250, 200, 70], [200, 25, 45]];
const ERROR_LEVEL_COUNT = 256;

// The limits on the side of the square that is drawn for a point.
const MIN_DOT_PIXELS = 2;
const MAX_DOT_PIXELS = 9;
// The cloud's radius at zoom 1, as a fraction of the canvas's width.
const RADIUS_TO_CANVAS_RATIO = 0.48;

// Shading darkens a pixel that lies behind its neighbors, as if the light came from the upper left.
const SHADOW_WEIGHTS = { above: 2, left: 1.5, belowAndRight: 0.5 };
const SHADOW_STRENGTH = 0.055;
// The largest depth difference to a neighbor that counts, in dot sizes.
const MAX_OCCLUSION = 6;

// Angles are in radians, and the pan is in units of the cloud's radius.
const INITIAL_CAMERA = { yaw: -0.7, pitch: 0.4, zoom: 1, panX: 0, panY: 0 };
const DRAG_PIXELS_PER_RADIAN = 80;
const DRAG_PIXELS_PER_RADIUS = 200;
// The scroll distance that changes the zoom by a factor of e.
const ZOOM_SCROLL_DISTANCE = 500;
// Views within this distance of the viewport are drawn in advance.
const PRELOAD_MARGIN = "600px";

// For each up axis: the indices and signs of the coordinates that point right, up, and toward the viewer.
const ORIENTATIONS = {
  x: { axes: [2, 0, 1], signs: [1, 1, 1] },
  y: { axes: [0, 1, 2], signs: [1, 1, 1] },
  z: { axes: [1, 2, 0], signs: [1, 1, 1] },
  "-x": { axes: [2, 0, 1], signs: [1, -1, -1] },
  "-y": { axes: [0, 1, 2], signs: [1, -1, -1] },
  "-z": { axes: [1, 2, 0], signs: [1, -1, -1] },
};
const NO_POINT = -1;

const upAxisSelect = document.getElementById("up-axis");
const colorModeSelect = document.getElementById("color-mode");
const errorColorMap = buildErrorColorMap();
// The redraw functions of the views that are on screen, and the decoded data of their canvases.
const visibleViewRedraws = new Set();
const cloudsByCanvas = new Map();

/** Returns the RGB bytes of each error level, interpolated linearly between the color stops. */
function buildErrorColorMap() {
  const colorMap = new Uint8Array(3 * ERROR_LEVEL_COUNT);
  const levelsPerSegment = ERROR_LEVEL_COUNT / (ERROR_COLOR_STOPS.length - 1);
  for (let level = 0; level < ERROR_LEVEL_COUNT; level++) {
    const segment = Math.floor(level / levelsPerSegment);
    const fraction = level / levelsPerSegment - segment;
    const startColor = ERROR_COLOR_STOPS[segment];
    const endColor = ERROR_COLOR_STOPS[segment + 1];
    for (let channel = 0; channel < 3; channel++) {
      colorMap[3 * level + channel] = startColor[channel] + fraction * (endColor[channel] - startColor[channel]);
    }
  }
  return colorMap;
}

/** Returns the bytes that a base64 string encodes. */
function decodeBase64(text) {
  const characters = atob(text);
  const bytes = new Uint8Array(characters.length);
  for (let index = 0; index < bytes.length; index++) bytes[index] = characters.charCodeAt(index);
  return bytes;
}

/** Returns a canvas's points, colors and error levels, which are decoded on first use. The last two may be null. */
function getCloud(canvas) {
  if (!cloudsByCanvas.has(canvas)) {
    const data = canvas.dataset;
    cloudsByCanvas.set(canvas, {
      points: new Int16Array(decodeBase64(data.points).buffer),
      colors: data.colours ? decodeBase64(data.colours) : null,
      errorLevels: data.errors ? decodeBase64(data.errors) : null,
    });
  }
  return cloudsByCanvas.get(canvas);
}

/**
 * Projects points orthographically onto a square canvas, each as a square of dotPixels.
 * Returns two arrays with one value for each pixel: pointIndices, the nearest point or NO_POINT, and depths, that
 * point's coordinate toward the viewer in pixels (larger is nearer).
 */
function rasterizePoints(points, { sizePixels, dotPixels, pixelsPerRadius }, upAxis, camera) {
  const { axes, signs } = ORIENTATIONS[upAxis];
  const [xAxis, yAxis, zAxis] = axes;
  const [xScale, yScale, zScale] = signs.map((sign) => (sign * pixelsPerRadius) / STEPS_PER_RADIUS);
  const cosYaw = Math.cos(camera.yaw);
  const sinYaw = Math.sin(camera.yaw);
  const cosPitch = Math.cos(camera.pitch);
  const sinPitch = Math.sin(camera.pitch);
  const maxCorner = sizePixels - dotPixels;
  const originColumn = (maxCorner + 1) / 2 + camera.panX * pixelsPerRadius;
  const originRow = (maxCorner + 1) / 2 + camera.panY * pixelsPerRadius;

  const depths = new Float32Array(sizePixels * sizePixels).fill(-Infinity);
  const pointIndices = new Int32Array(sizePixels * sizePixels).fill(NO_POINT);
  const pointCount = points.length / 3;
  for (let pointIndex = 0; pointIndex < pointCount; pointIndex++) {
    const x = xScale * points[3 * pointIndex + xAxis];
    const y = yScale * points[3 * pointIndex + yAxis];
    const z = zScale * points[3 * pointIndex + zAxis];
    const zAfterYaw = z * cosYaw - x * sinYaw;
    const column = Math.floor(originColumn + x * cosYaw + z * sinYaw);
    const row = Math.floor(originRow - y * cosPitch + zAfterYaw * sinPitch);
    if (column < 0 || row < 0 || column > maxCorner || row > maxCorner) continue;
    const depth = y * sinPitch + zAfterYaw * cosPitch;
    for (let dotRow = row; dotRow < row + dotPixels; dotRow++) {
      const firstPixel = dotRow * sizePixels + column;
      for (let pixel = firstPixel; pixel < firstPixel + dotPixels; pixel++) {
        if (depth > depths[pixel]) {
          depths[pixel] = depth;
          pointIndices[pixel] = pointIndex;
        }
      }
    }
  }
  return { depths, pointIndices };
}

/** Returns how far neighborPixel is in front of pixel, in dot sizes. A neighbor outside the canvas gives 0. */
function computeOcclusion(depths, pixel, neighborPixel, dotPixels) {
  const depthDifference = (depths[neighborPixel] - depths[pixel]) / dotPixels || 0;
  return Math.min(MAX_OCCLUSION, Math.max(0, depthDifference));
}

/** Returns a pixel's brightness between 0 and 1, from the depths of the four neighboring dots. */
function computeBrightness(depths, pixel, { sizePixels, dotPixels }) {
  const rowStep = dotPixels * sizePixels;
  const above = computeOcclusion(depths, pixel, pixel - rowStep, dotPixels);
  const left = computeOcclusion(depths, pixel, pixel - dotPixels, dotPixels);
  const below = computeOcclusion(depths, pixel, pixel + rowStep, dotPixels);
  const right = computeOcclusion(depths, pixel, pixel + dotPixels, dotPixels);
  const shadow =
    SHADOW_WEIGHTS.above * above + SHADOW_WEIGHTS.left * left + SHADOW_WEIGHTS.belowAndRight * (below + right);
  return Math.exp(-SHADOW_STRENGTH * shadow);
}

/** Returns the RGB table for the selected color mode, and a function from a point's index to its row in that table. */
function selectColoring(canvas, cloud) {
  if (cloud.errorLevels && colorModeSelect.value === "error") {
    return { colorTable: errorColorMap, getColorIndex: (pointIndex) => cloud.errorLevels[pointIndex] };
  }
  if (cloud.colors) return { colorTable: cloud.colors, getColorIndex: (pointIndex) => pointIndex };
  return { colorTable: DEFAULT_COLORS[canvas.className], getColorIndex: () => 0 };
}

/** Renders a canvas's point cloud as the camera sees it. */
function drawCloud(canvas, camera, upAxis) {
  const cloud = getCloud(canvas);
  const sizePixels = Number(canvas.dataset.sizePixels);
  const pixelsPerRadius = RADIUS_TO_CANVAS_RATIO * sizePixels * camera.zoom;
  const idealDotPixels = Math.ceil(Number(canvas.dataset.dotSize) * pixelsPerRadius);
  const dotPixels = Math.max(MIN_DOT_PIXELS, Math.min(MAX_DOT_PIXELS, idealDotPixels));
  const raster = { sizePixels, dotPixels, pixelsPerRadius };
  const { depths, pointIndices } = rasterizePoints(cloud.points, raster, upAxis, camera);
  const { colorTable, getColorIndex } = selectColoring(canvas, cloud);

  const image = new ImageData(sizePixels, sizePixels);
  for (let pixel = 0; pixel < pointIndices.length; pixel++) {
    if (pointIndices[pixel] === NO_POINT) continue;
    const brightness = computeBrightness(depths, pixel, raster);
    const colorOffset = 3 * getColorIndex(pointIndices[pixel]);
    for (let channel = 0; channel < 3; channel++) {
      image.data[4 * pixel + channel] = brightness * colorTable[colorOffset + channel];
    }
    image.data[4 * pixel + 3] = 255; // Opaque.
  }
  resizeCanvas(canvas, sizePixels);
  canvas.getContext("2d").putImageData(image, 0, 0);
}

/** Sets the width and height of a canvas's pixel buffer. */
function resizeCanvas(canvas, sizePixels) {
  canvas.width = sizePixels;
  canvas.height = sizePixels;
}

/** Frees a canvas's decoded data and its pixel buffer. */
function releaseCanvas(canvas) {
  const wasDrawn = cloudsByCanvas.delete(canvas);
  if (wasDrawn) resizeCanvas(canvas, 0);
}

/** Lets the user rotate (drag), pan (Shift-drag) and zoom (Ctrl-scroll) the camera of a view. */
function addCameraControls(view, camera, requestRedraw) {
  view.onpointerdown = (event) => view.setPointerCapture(event.pointerId);
  view.onpointermove = (event) => {
    if (!event.buttons) return;
    if (event.shiftKey) {
      camera.panX += event.movementX / (DRAG_PIXELS_PER_RADIUS * camera.zoom);
      camera.panY += event.movementY / (DRAG_PIXELS_PER_RADIUS * camera.zoom);
    } else {
      camera.yaw += event.movementX / DRAG_PIXELS_PER_RADIAN;
      camera.pitch += event.movementY / DRAG_PIXELS_PER_RADIAN;
    }
    requestRedraw();
  };
  view.onwheel = (event) => {
    if (!event.ctrlKey) return;
    event.preventDefault();
    camera.zoom *= Math.exp(-event.deltaY / ZOOM_SCROLL_DISTANCE);
    requestRedraw();
  };
}

/** Sets up one view: an element with the sent and the received canvas, which have a common camera. */
function initializeView(view) {
  const camera = { ...INITIAL_CAMERA };
  const canvases = view.querySelectorAll("canvas");
  let animationRequestId = 0;

  function drawCanvases() {
    const upAxis = upAxisSelect.value || view.dataset.upAxis;
    canvases.forEach((canvas) => drawCloud(canvas, camera, upAxis));
  }

  function requestRedraw() {
    cancelAnimationFrame(animationRequestId);
    animationRequestId = requestAnimationFrame(drawCanvases);
  }

  // Only views on screen keep their pixels and decoded points, so that the report of a long run needs little memory.
  function handleVisibilityChange(entries) {
    if (entries.at(-1).isIntersecting) {
      visibleViewRedraws.add(requestRedraw);
      drawCanvases();
    } else {
      visibleViewRedraws.delete(requestRedraw);
      canvases.forEach(releaseCanvas);
    }
  }

  new IntersectionObserver(handleVisibilityChange, { rootMargin: PRELOAD_MARGIN }).observe(view);
  addCameraControls(view, camera, requestRedraw);
}

/** Applies a new up axis or color mode to the legends and to all visible views. */
function applyDisplayOptions() {
  document.body.classList.toggle("shows-errors", colorModeSelect.value === "error");
  visibleViewRedraws.forEach((requestRedraw) => requestRedraw());
}

document.querySelectorAll(".views").forEach(initializeView);
upAxisSelect.onchange = applyDisplayOptions;
colorModeSelect.onchange = applyDisplayOptions;
