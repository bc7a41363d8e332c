package io.authroute.client;

import io.authroute.v1.ReportOutcomeRequest;
import io.authroute.v1.Result;
import java.util.Queue;
import java.util.Set;
import java.util.concurrent.ConcurrentHashMap;
import java.util.concurrent.ConcurrentLinkedQueue;

/** What this client has reported of recent payments, to judge a retry without the sidecar. */
final class History {
  private static final int MOST_KEPT = 100_000;

  private record PaymentKey(Object name, String decisionPoint) {}

  private record UnsentTry(Object payment, int attempt, String acquirer) {}

  // Payments that may have charged, and tries that were never sent.
  private final Set<Object> keys = ConcurrentHashMap.newKeySet();
  private final Queue<Object> oldestFirst = new ConcurrentLinkedQueue<>();

  /** A payment with no id and no token is like no other. */
  static Object paymentOf(ReportOutcomeRequest outcome) {
    String id = outcome.getPayment().getId();
    if (id.isEmpty() && outcome.getToken().isEmpty()) {
      return new Object();
    }
    return new PaymentKey(id.isEmpty() ? outcome.getToken() : id, outcome.getDecisionPoint());
  }

  /** Says whether it is the first word of a try that was never sent. */
  boolean add(Object payment, ReportOutcomeRequest outcome) {
    if (outcome.getResult() == Result.RESULT_DECLINED) {
      return false;
    }
    boolean isUnsent = outcome.getResult() == Result.RESULT_NOT_SENT;
    Object key =
        isUnsent ? new UnsentTry(payment, outcome.getAttempt(), outcome.getAcquirer()) : payment;
    if (!keys.add(key)) {
      return false;
    }
    oldestFirst.add(key);
    if (keys.size() > MOST_KEPT) {
      keys.remove(oldestFirst.remove());
    }
    return isUnsent;
  }

  boolean mayBeCharged(Object payment) {
    return keys.contains(payment);
  }
}
