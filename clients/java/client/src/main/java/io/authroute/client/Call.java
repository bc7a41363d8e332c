package io.authroute.client;

import io.authroute.v1.RouteRequest;
import io.authroute.v1.RouteResponse;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.ExecutionException;
import java.util.concurrent.TimeUnit;
import java.util.concurrent.TimeoutException;
import java.util.concurrent.atomic.AtomicBoolean;

/** One payment waiting for its order. Whichever comes first, answer or fallback, is the one. */
final class Call {
  final RouteRequest request;
  final long expiresNanos;
  /** Whether the caller's own code runs on completion, and so must be kept off our threads. */
  final boolean isAsync;

  final CompletableFuture<Decision> future = new CompletableFuture<>();
  private final Answers answers;
  private final AtomicBoolean isDecided = new AtomicBoolean();

  Call(RouteRequest request, long waitNanos, boolean isAsync, Answers answers) {
    this.request = request;
    this.expiresNanos = System.nanoTime() + waitNanos;
    this.isAsync = isAsync;
    this.answers = answers;
  }

  void answer(RouteResponse response) {
    if (isDecided.compareAndSet(false, true)) {
      future.complete(answers.accept(request, response));
    }
  }

  void fail(Fallback why) {
    if (isDecided.compareAndSet(false, true)) {
      future.complete(answers.fallBack(request, why));
    }
  }

  boolean isDecided() {
    return isDecided.get();
  }

  /** An interrupt ends the wait like the deadline does, and stays set. */
  Decision await() {
    try {
      return future.get(expiresNanos - System.nanoTime(), TimeUnit.NANOSECONDS);
    } catch (InterruptedException interrupted) {
      Thread.currentThread().interrupt();
      fail(Fallback.TIMEOUT);
    } catch (ExecutionException | TimeoutException late) {
      fail(Fallback.TIMEOUT);
    }
    return future.join();
  }
}
