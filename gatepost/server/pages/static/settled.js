// Times are shown in the browser's zone, so the days of a filter must be that zone's too.
document.getElementById("tz").value = Intl.DateTimeFormat().resolvedOptions().timeZone;
