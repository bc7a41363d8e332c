package io.authroute.client;

import io.authroute.client.texts.Log;
import java.time.Duration;
import java.util.Map;
import java.util.concurrent.ConcurrentHashMap;

/** Logs every outcome that will never be counted, in few lines however many there are. */
final class Losses {
  private static final long PAUSE_NANOS = Duration.ofSeconds(10).toNanos();

  private final Map<String, Long> untold = new ConcurrentHashMap<>();
  private volatile long quietUntilNanos = System.nanoTime();

  void add(String cause) {
    untold.merge(cause, 1L, Long::sum);
  }

  void tellUnlessJustTold() {
    if (!untold.isEmpty() && System.nanoTime() - quietUntilNanos >= 0) {
      tell();
      quietUntilNanos = System.nanoTime() + PAUSE_NANOS;
    }
  }

  void tell() {
    quietUntilNanos = System.nanoTime();
    for (String cause : untold.keySet()) {
      Long count = untold.remove(cause);
      if (count != null) {
        Log.warn("Lost " + count + " outcome(s): " + cause);
      }
    }
  }
}
