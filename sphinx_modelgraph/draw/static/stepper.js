/* Steps through the members of a counted box. */

/* `current` is one of the members of `box`, or the box itself if `withAll` offers that. */
function stepper(box, current, choose, withAll = false) {
  const members = box.eachMember;
  const counts = new Map();
  for (const { details } of members) counts.set(details, (counts.get(details) ?? 0) + 1);
  const most = Math.max(...counts.values());
  const options = members.map((member, at) => {
    const differs = most > 1 && counts.get(member.details) < most ? " (differs)" : "";
    return html("option", {}, `${at + 1} of ${members.length}: ${member.name}${differs}`);
  });
  const choices = withAll ? [box, ...members] : members;
  const list = html(
    "select",
    { "aria-label": "Member" },
    withAll && html("option", {}, `All ${members.length}`),
    options,
  );
  list.selectedIndex = Math.max(0, choices.indexOf(current));
  list.addEventListener("change", () => choose(choices[list.selectedIndex]));
  const step = (by) => () => choose(choices.at((list.selectedIndex + by) % choices.length));
  return html(
    "span",
    { class: "mg-stepper" },
    button(icon("M10 3 5 8l5 5"), "Previous member", step(-1)),
    list,
    button(icon("m6 3 5 5-5 5"), "Next member", step(1)),
  );
}
