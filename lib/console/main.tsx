import { render } from "preact";
import { App } from "./app.tsx";
import { keepFocus } from "./browser/focus.ts";
import { ignoreRepeats } from "./browser/repeats.ts";
import { takeToken } from "./browser/session.ts";
import { startTheme } from "./browser/theme.ts";

takeToken();
startTheme();
keepFocus();
ignoreRepeats();
render(<App />, document.body);
