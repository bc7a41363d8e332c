package io.authroute.client;

import java.util.concurrent.ThreadFactory;

/** The client's threads are daemons, so that they never keep a gateway from stopping. */
final class Threads {
  private Threads() {}

  static ThreadFactory named(String job) {
    return work -> {
      Thread thread = new Thread(work, "authroute-" + job);
      thread.setDaemon(true);
      return thread;
    };
  }
}
