const millrace = require("millrace");
const { roundTrip } = require("./round-trip.cjs");

roundTrip(millrace, ...process.argv.slice(2)).then((result) => console.log(JSON.stringify(result)));
