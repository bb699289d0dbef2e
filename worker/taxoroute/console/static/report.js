// A first visit is drawn before the server knows the reader's time zone, in which days are cut.
const drawnFor = document.querySelector("main[data-zone]")?.dataset.zone;
const told = document.cookie.match(/taxoroute-zone=([^;]*)/)?.[1];
if (drawnFor === "" && told) location.reload();
