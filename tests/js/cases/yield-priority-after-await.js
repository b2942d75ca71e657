// Profile: browser
// A background task is still one after an await, so its yield lets a user-visible task go first.
scheduler.postTask(async () => {
  await new Promise((resolve) => setTimeout(resolve));
  scheduler.postTask(() => console.log('user-visible task'));
  await scheduler.yield();
  console.log('background task goes on');
}, { priority: 'background' });
// Prints:
//   user-visible task
//   background task goes on
