package io.authroute.client;

import java.util.concurrent.Executor;
import java.util.concurrent.Executors;
import java.util.concurrent.ScheduledExecutorService;
import java.util.concurrent.ThreadFactory;

/** The client's threads are daemons, so that they never keep a gateway from stopping. */
final class Threads {
  private Threads() {}

  static ScheduledExecutorService one(String job) {
    return Executors.newSingleThreadScheduledExecutor(named(job));
  }

  /** Grows when a caller's own code holds a thread, and ends by itself when idle. */
  static Executor asNeeded(String job) {
    return Executors.newCachedThreadPool(named(job));
  }

  static ThreadFactory named(String job) {
    return work -> {
      Thread thread = new Thread(work, "authroute-" + job);
      thread.setDaemon(true);
      return thread;
    };
  }
}
