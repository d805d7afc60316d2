import * as millrace from "millrace";
import { roundTrip } from "./round-trip.cjs";

globalThis.result = roundTrip(millrace, globalThis.location.origin, "page");
