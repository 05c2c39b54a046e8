// A worker that ticks. A browser slows a background tab's own timers to one a minute, but not a worker's.

setInterval(() => postMessage(null), 1500);
