// A saved page has all of its data in it.

const data = JSON.parse(byId("data").textContent);
setTimeZone(data.zone);
