import { filesPlugin } from "./files";
import { plotsPlugin } from "./plots";
import { workbenchPlugin } from "./workbench";

export default [workbenchPlugin, filesPlugin, plotsPlugin];
