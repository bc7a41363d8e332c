package io.authroute.client;

import io.authroute.v1.Disposition;
import io.authroute.v1.ReportOutcomeResponse;
import java.time.Duration;
import java.util.ArrayDeque;
import java.util.ArrayList;
import java.util.Deque;
import java.util.List;
import java.util.Queue;
import java.util.concurrent.ConcurrentLinkedQueue;
import java.util.concurrent.atomic.AtomicInteger;
import java.util.concurrent.locks.LockSupport;

/**
 * Outcomes on their way to the sidecar. Each leaves once: acknowledged, or counted as dropped.
 *
 * <p>Any thread may add, without a lock. The link's lock guards the rest.
 */
final class Outbox {
  private static final long SEND_AGAIN_PAUSE_NANOS = Duration.ofMillis(200).toNanos();

  private final Queue<Receipt> fresh = new ConcurrentLinkedQueue<>();
  // Kept apart, so that a sidecar which cannot save still learns from new outcomes at once.
  private final Deque<Receipt> again = new ArrayDeque<>();
  private final AtomicInteger unacknowledged = new AtomicInteger();
  private final int capacity;
  private final Counters counters;
  private long pausedUntilNanos = System.nanoTime();
  private volatile boolean isClosed;

  Outbox(int capacity, Counters counters) {
    this.capacity = capacity;
    this.counters = counters;
  }

  void add(Receipt receipt) {
    counters.reported.increment();
    if (unacknowledged.incrementAndGet() > capacity) {
      drop(receipt, "the queue is full");
    } else if (receipt.outcome.getSerializedSize() > Link.MAX_ITEM_BYTES) {
      drop(receipt, "it is far beyond the sidecar's limits");
    } else {
      fresh.add(receipt);
      if (isClosed) {
        dropAll(fresh);
      }
    }
  }

  int size() {
    return unacknowledged.get();
  }

  boolean hasFresh() {
    return !fresh.isEmpty();
  }

  List<Receipt> take(int most) {
    List<Receipt> taken = new ArrayList<>();
    if (!again.isEmpty() && System.nanoTime() - pausedUntilNanos >= 0) {
      move(again, taken, most);
    }
    move(fresh, taken, most);
    return taken;
  }

  /** For outcomes that were sent, but whose answer will never come. */
  void putBack(List<Receipt> taken) {
    again.addAll(taken);
  }

  void settle(List<Receipt> sent, List<ReportOutcomeResponse> responses) {
    for (int index = 0; index < sent.size(); index++) {
      ReportOutcomeResponse response = responses.get(index);
      if (response.getSendAgain()) {
        sent.get(index).putOff(response);
        again.add(sent.get(index));
        long now = System.nanoTime();
        if (now - pausedUntilNanos >= 0) {
          pausedUntilNanos = now + SEND_AGAIN_PAUSE_NANOS;
        }
        continue;
      }
      switch (response.getDisposition()) {
        case DISPOSITION_ACCEPTED -> counters.accepted.increment();
        case DISPOSITION_DUPLICATE -> counters.duplicate.increment();
        default -> counters.rejected.increment();
      }
      finish(sent.get(index), response);
    }
  }

  boolean flush(Duration timeout) {
    long end = System.nanoTime() + timeout.toNanos();
    while (size() > 0 && end - System.nanoTime() > 0 && !Thread.currentThread().isInterrupted()) {
      LockSupport.parkNanos(1_000_000);
    }
    return size() == 0;
  }

  void close() {
    isClosed = true;
    dropAll(again);
    dropAll(fresh);
  }

  private static void move(Queue<Receipt> from, List<Receipt> to, int most) {
    Receipt receipt;
    while (to.size() < most && (receipt = from.poll()) != null) {
      to.add(receipt);
    }
  }

  private void dropAll(Queue<Receipt> queue) {
    Receipt receipt;
    while ((receipt = queue.poll()) != null) {
      drop(receipt, "the client is closed");
    }
  }

  private void drop(Receipt receipt, String why) {
    counters.dropped.increment();
    finish(
        receipt,
        ReportOutcomeResponse.newBuilder()
            .setDisposition(Disposition.DISPOSITION_REJECTED)
            .setReason("dropped: " + why)
            .build());
  }

  private void finish(Receipt receipt, ReportOutcomeResponse response) {
    receipt.response.complete(response);
    unacknowledged.decrementAndGet();
  }
}
