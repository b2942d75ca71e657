// The report's style sheet. The colours of the series stay apart for colour-blind readers.
#pragma once

namespace tickloop::lab {

inline constexpr const char* style_sheet = R"css(
:root { color-scheme: light dark; --ink: #1c2330; --soft: #5d6778; --line: #dfe3ea; --card: #fff; --page: #f4f6f9;
  --warning: #b3400a; --leads: #e8f3ec; }
@media (prefers-color-scheme: dark) {
  :root { --ink: #e6e9ef; --soft: #9aa4b5; --line: #323a48; --card: #1b212c; --page: #12161e;
    --warning: #ffab70; --leads: #1f3329; }
}
* { box-sizing: border-box; }
body { margin: 0 auto; padding: 24px 16px 48px; max-width: 1180px; background: var(--page); color: var(--ink);
  font: 15px/1.5 system-ui, sans-serif; overflow-wrap: anywhere; }
h1 { margin: 0; font-size: 28px; letter-spacing: -.02em; }
h2 { margin: 32px 0 2px; font-size: 20px; }
h3 { margin: 0 0 2px; font-size: 16px; }
.answer h3::first-letter { text-transform: uppercase; }
p { margin: 2px 0 8px; color: var(--soft); }
code { font: 13px/1.5 ui-monospace, monospace; }
summary { font-size: 16px; font-weight: 700; cursor: pointer; }
section, details { margin: 14px 0; padding: 18px 20px; background: var(--card); border: 1px solid var(--line); border-radius: 10px; }
.charts { display: grid; gap: 8px 20px; grid-template-columns: repeat(auto-fit, minmax(min(280px, 100%), 1fr)); }
figure { margin: 0; max-width: 520px; }
figcaption { margin: 6px 0 4px; font-size: 13px; font-weight: 600; }
svg { display: block; width: 100%; overflow: visible; }
svg text { fill: var(--soft); font-size: 10.5px; }
.grid { stroke: var(--line); }
polyline { fill: none; stroke: currentColor; stroke-width: 1.7; stroke-linejoin: round; }
circle { fill: currentColor; }
.s0 { color: #1f6fd0; } .s1 { color: #e2711d; } .s2 { color: #0f9d78; }
.s3 { color: #c2569d; } .s4 { color: #56b4e9; } .s5 { color: #b8a000; }
.s6 { color: #7a4fd6; } .s7 { color: #9c5a3c; } .s8 { color: #8a8f99; }
.legend { display: flex; flex-wrap: wrap; gap: 2px 18px; margin: 4px 0; padding: 0; list-style: none; font-size: 13px; }
.legend li::before { content: ""; display: inline-block; width: 16px; height: 3px; margin-right: 6px; vertical-align: middle; background: currentColor; }
.legend span { color: var(--ink); }
table { margin: 10px 0; border-collapse: collapse; font-size: 13px; font-variant-numeric: tabular-nums; }
.answer table { font-size: 15px; }
th, td { padding: 3px 10px; text-align: left; border-bottom: 1px solid var(--line); }
th { color: var(--soft); font-weight: 600; overflow-wrap: normal; }
.figure { text-align: right; }
td.figure { white-space: nowrap; }
.leads { background: var(--leads); }
.warning { color: var(--warning); font-weight: 600; overflow-wrap: normal; }
.note { margin: 2px 0; font-size: 13px; }
.diagnosis { white-space: pre-wrap; margin: 6px 0; padding: 6px 10px; color: var(--ink); background: var(--page); border-left: 3px solid #e2711d; }
@media (max-width: 900px) {
  .wide, .wide tbody { display: block; }
  .wide .heading { display: none; }
  .wide tr { display: flex; flex-wrap: wrap; gap: 0 14px; padding: 5px 6px; border-bottom: 1px solid var(--line); }
  .wide td { padding: 0; border: 0; }
  .wide td::before { content: attr(data-label) " "; color: var(--soft); font-weight: 400; }
  .wide td:first-child { width: 100%; font-weight: 600; }
}
@media (max-width: 520px) {
  body { padding-inline: 8px; }
  section, details { padding: 12px 8px; }
  .answer table { font-size: 13px; }
  th, td { padding-inline: 4px; }
  .answer td:first-child { white-space: nowrap; }
}
)css";

}  // namespace tickloop::lab
