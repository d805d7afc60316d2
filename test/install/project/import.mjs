import * as millrace from "millrace";
import { roundTrip } from "./round-trip.cjs";

console.log(JSON.stringify(await roundTrip(millrace, ...process.argv.slice(2))));
