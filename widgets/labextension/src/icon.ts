import { LabIcon } from "@jupyterlab/ui-components";

/** A small network. The orange is the same in both themes, and the lines follow the text. */
export const icon = new LabIcon({
  name: "netkiln:icon",
  svgstr: `<svg xmlns="http://www.w3.org/2000/svg" width="16" viewBox="0 0 24 24">
    <path d="M4 7.5 12 4l8 8-8 8-8-3.5L12 4M4 7.5 12 20M4 7.5l8 4.5-8 4.5M12 12h8" fill="none"
      stroke="var(--jp-inverse-layout-color3, #616161)" stroke-width="1.1"/>
    <g fill="#e8710a">
      <circle cx="4" cy="7.5" r="2.6"/><circle cx="4" cy="16.5" r="2.6"/><circle cx="12" cy="4" r="2.6"/>
      <circle cx="12" cy="12" r="2.6"/><circle cx="12" cy="20" r="2.6"/><circle cx="20" cy="12" r="2.6"/>
    </g>
  </svg>`,
});
