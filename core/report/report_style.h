#pragma once

#include <string_view>

namespace qat {

// It is inserted as text, so it has no quotes, angle brackets or ampersands.
inline constexpr std::string_view kReportStyle = R"css(
:root { color-scheme: light dark; --ink: #1c2026; --soft: #5b6470; --rule: #d9dde3; --page: #fff;
  --panel: #f4f6f8; --blue: #1f6fc4; --orange: #c85a00; --green: #14805e; }
@media (prefers-color-scheme: dark) {
  :root { --ink: #e4e7eb; --soft: #9aa3af; --rule: #39404a; --page: #15181c; --panel: #20252b;
    --blue: #6cb0f5; --orange: #f59e56; --green: #4fcfa3; }
}
body { font: 15px/1.5 system-ui, sans-serif; color: var(--ink); background: var(--page);
  max-width: 1120px; margin: 2em auto; padding: 0 1em; overflow-wrap: anywhere; }
h1 { margin-bottom: 0; }
h2 { margin: 1.8em 0 .4em; font-size: 1.25em; }
p { max-width: 52em; }
.note { color: var(--soft); font-size: .9em; }
.scroll { overflow-x: auto; }
table { border-collapse: collapse; font-variant-numeric: tabular-nums; overflow-wrap: normal; }
th, td { padding: .25em .6em; border-bottom: 1px solid var(--rule); text-align: right; }
th { color: var(--soft); font-size: .85em; vertical-align: bottom; }
td { white-space: nowrap; }
.text, #changes td, #changes th { text-align: left; }
#layers { font-size: .9em; }
td.text, #changes td { white-space: pre-wrap; }
.bar { min-width: 7em; background: linear-gradient(to right,
  color-mix(in srgb, var(--orange) 40%, transparent) var(--share), transparent 0); }
pre { background: var(--panel); padding: .8em 1em; border-radius: 4px; overflow-x: auto; }
#rules { user-select: all; }
summary { cursor: pointer; margin: .6em 0; }
#verdict { margin-top: 1em; padding: .1em 1.2em; border-left: 4px solid var(--blue);
  background: var(--panel); }
#confusions td { min-width: 1.4em; text-align: center; border: 1px solid var(--rule); }
#confusions thead td { border: 0; }
#confusions th { border: 0; font-weight: 400; vertical-align: middle; }
#confusions th span { display: inline-block; max-inline-size: 12em; overflow: hidden;
  text-overflow: ellipsis; white-space: nowrap; vertical-align: middle; }
#confusions thead th { text-align: center; vertical-align: bottom; padding: .4em 0; }
#confusions thead span { writing-mode: vertical-rl; rotate: 180deg; }
.right { background: color-mix(in srgb, var(--green) var(--share), transparent); }
.wrong { background: color-mix(in srgb, var(--orange) var(--share), transparent); }
.gallery { display: grid; grid-template-columns: repeat(auto-fill, 128px); gap: 12px; }
.gallery figure { margin: 0; }
.gallery img { width: 128px; height: 128px; object-fit: contain; border-radius: 4px; }
.gallery figcaption { font-size: .8em; font-weight: 400; line-height: 1.3; }
.seeds { color: var(--soft); font-style: italic; }
.charts { display: grid; grid-template-columns: repeat(auto-fit, minmax(min(420px, 100%), 560px)); }
figure { margin: 0 1em 1em 0; }
figcaption { font-weight: 600; }
svg text { fill: var(--soft); font-size: 12px; }
.middle { text-anchor: middle; }
.end { text-anchor: end; }
.grid { stroke: var(--rule); }
.series { color: var(--blue); }
.series.simulated { color: var(--orange); }
.series.unquantized { color: var(--soft); }
.series.int8 { color: var(--green); }
.series polyline { fill: none; stroke: currentColor; stroke-width: 1.6; }
.series circle { fill: currentColor; r: 3px; }
.series.int8 polyline { stroke: none; }
.series.int8 circle { fill: transparent; stroke: currentColor; stroke-width: 1.6; r: 6px; }
.phase { --tint: #8888880f; fill: var(--tint); }
.phase.qat, .phase.ptq { --tint: #e8a0202b; }
.phase.freeze_bn { --tint: #2f8fe026; }
.phase.freeze_ranges { --tint: #9a5fd92b; }
.legend span { display: inline-block; margin-right: .5em; padding: 0 .4em; font-size: .85em; }
span.series { font-weight: 600; border-bottom: 2px solid; }
span.phase { background: var(--tint); color: var(--soft); }
)css";

}  // namespace qat
