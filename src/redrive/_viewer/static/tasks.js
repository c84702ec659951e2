// What to call each task, and in whose lane to draw it.

import { baseName } from "./format.js";

// Frameworks start a task for each call, and many that only pass things on. Such a helper has no step of its own,
// and either a private name in its path or nothing to show. Its `home` is the nearest task above that is no helper.
export function tasksOf(run) {
  const tasks = run.paths.map((path) => ({ path, name: baseName(path), label: baseName(path), step: null, isBusy: false }));
  run.shape.forEach((shape, seq) => {
    const task = tasks[run.task[seq]];
    task.isBusy ||= !shape.isMinor;
    if (shape.type === "enter") task.step ??= shape.name;
  });
  const byPath = new Map(tasks.map((task) => [task.path, task]));
  // A parent's path is shorter, so it has its home by then.
  for (const task of tasks.toSorted((a, b) => a.path.length - b.path.length)) {
    let path = task.path;
    do path = path.slice(0, Math.max(path.lastIndexOf("/"), 0));
    while (path && !byPath.has(path));
    task.parent = path ? byPath.get(path) : null;
    const { parent } = task;
    task.isPrivate = task.name.startsWith("_") || (parent?.isPrivate && parent.home !== parent);
    const isHelper = task.step ? task.step === parent?.home.step : parent && (task.isPrivate || !task.isBusy);
    task.home = isHelper ? parent.home : task;
  }
  // A task that is a step goes by the step's name, which is the user's own.
  const named = tasks.filter((task) => task.home === task && task.parent && task.step && !task.name.startsWith(task.step));
  for (const [step, alike] of Map.groupBy(named, (task) => task.step)) {
    alike.forEach((task, at) => (task.label = alike.length > 1 ? `${step} ${at + 1}` : step));
  }
  return tasks;
}
