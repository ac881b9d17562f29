import { filesPlugin } from "./files";
import { modelsPlugin } from "./models";
import { plotsPlugin } from "./plots";
import { workbenchPlugin } from "./workbench";

export default [workbenchPlugin, filesPlugin, plotsPlugin, modelsPlugin];
