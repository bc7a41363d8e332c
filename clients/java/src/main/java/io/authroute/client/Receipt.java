package io.authroute.client;

import io.authroute.v1.Disposition;
import io.authroute.v1.ReportOutcomeRequest;
import io.authroute.v1.ReportOutcomeResponse;
import java.time.Duration;
import java.util.Optional;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.ExecutionException;
import java.util.concurrent.TimeUnit;
import java.util.concurrent.TimeoutException;

/** Follows one reported outcome. Most callers can ignore it. */
public final class Receipt {
  final ReportOutcomeRequest outcome;
  final CompletableFuture<ReportOutcomeResponse> response = new CompletableFuture<>();
  private final Duration patience;
  private final History history;
  private final Object payment;
  private volatile boolean isUnsent;

  Receipt(ReportOutcomeRequest outcome, Duration patience, History history) {
    this.outcome = outcome;
    this.patience = patience;
    this.history = history;
    this.payment = History.paymentOf(outcome);
    this.isUnsent = history.add(payment, outcome);
  }

  /** A sidecar that cannot save has judged the outcome all the same. */
  void putOff(ReportOutcomeResponse answer) {
    if (answer.getReason().startsWith("not-saving") && !answer.getTryNextAcquirer()) {
      isUnsent = false;
    }
  }

  /**
   * Waits for the sidecar's final answer. A drop by the client reads as a rejection.
   *
   * @param timeout how long to wait
   * @return the answer, or nothing if it takes longer
   */
  public Optional<ReportOutcomeResponse> await(Duration timeout) {
    try {
      return Optional.of(response.get(timeout.toNanos(), TimeUnit.NANOSECONDS));
    } catch (InterruptedException interrupted) {
      Thread.currentThread().interrupt();
      return Optional.empty();
    } catch (ExecutionException | TimeoutException late) {
      return Optional.empty();
    }
  }

  /**
   * Says whether another acquirer may be tried, within the client's deadline. Without the sidecar's
   * advice, that is so only for an attempt that was never sent.
   *
   * @return false whenever any attempt of the payment may have charged the card
   */
  public boolean tryNextAcquirer() {
    boolean advice =
        await(patience)
            .filter(answer -> answer.getDisposition() != Disposition.DISPOSITION_REJECTED)
            .map(ReportOutcomeResponse::getTryNextAcquirer)
            .orElseGet(() -> isUnsent);
    return advice && !history.mayBeCharged(payment);
  }
}
