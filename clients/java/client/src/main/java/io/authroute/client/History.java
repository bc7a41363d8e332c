package io.authroute.client;

import io.authroute.client.restrictions.Retries;
import io.authroute.v1.ReportOutcomeRequest;
import io.authroute.v1.Result;
import java.util.List;
import java.util.Map;
import java.util.Queue;
import java.util.concurrent.ConcurrentHashMap;
import java.util.concurrent.ConcurrentLinkedQueue;
import java.util.stream.Stream;

/** What this client has reported of recent payments, to judge a retry without the sidecar. */
final class History {
  private static final int MOST_KEPT = 100_000;
  private static final Story UNHEARD = new Story(false, false, List.of());
  private static final Story CHARGED = new Story(true, true, List.of());

  /** Its name is an id or a token. */
  record PaymentKey(Object name, String decisionPoint) {
    /** A payment with neither is like no other. */
    static PaymentKey of(ReportOutcomeRequest outcome) {
      String id = outcome.getPayment().getId();
      Object otherName = outcome.getToken().isEmpty() ? new Object() : outcome.getToken();
      return new PaymentKey(id.isEmpty() ? otherName : id, outcome.getDecisionPoint());
    }
  }

  record Try(int attempt, String acquirer, boolean isDeclined) {}

  /** Of one payment. Once it is ended, by a possible charge or otherwise, no retry may follow. */
  record Story(boolean mayBeCharged, boolean isEnded, List<Try> tries) {
    boolean allowsMore(int attempt, int mostTries, int maxDeclines) {
      if (isEnded || tries.stream().anyMatch(each -> each.attempt() > attempt)) {
        return false;
      }
      long ownTries = tries.stream().filter(each -> each.attempt() == attempt).count();
      long declines = tries.stream().filter(Try::isDeclined).count();
      return declines < maxDeclines && Math.max(tries.size(), attempt + ownTries) < mostTries;
    }

    boolean hasTriedAll(List<String> acquirers) {
      return tries.stream().map(Try::acquirer).toList().containsAll(acquirers);
    }
  }

  private final Map<PaymentKey, Story> stories = new ConcurrentHashMap<>();
  private final Queue<PaymentKey> oldestFirst = new ConcurrentLinkedQueue<>();

  static boolean mayHaveCharged(Result result) {
    return result != Result.RESULT_DECLINED && result != Result.RESULT_NOT_SENT;
  }

  /** Says whether it is the first word of a try that failed. */
  boolean add(PaymentKey payment, ReportOutcomeRequest outcome, Retries retries) {
    while (true) {
      Story before = story(payment);
      Story after = continued(before, outcome, retries);
      if (replace(payment, before, after)) {
        return after.tries().size() > before.tries().size();
      }
    }
  }

  Story story(PaymentKey payment) {
    return stories.getOrDefault(payment, UNHEARD);
  }

  private boolean replace(PaymentKey payment, Story before, Story after) {
    if (before != UNHEARD) {
      return stories.replace(payment, before, after);
    }
    if (stories.putIfAbsent(payment, after) != null) {
      return false;
    }
    oldestFirst.add(payment);
    if (stories.size() > MOST_KEPT) {
      stories.remove(oldestFirst.remove());
    }
    return true;
  }

  private static Story continued(Story story, ReportOutcomeRequest outcome, Retries retries) {
    if (story.mayBeCharged() || mayHaveCharged(outcome.getResult())) {
      return CHARGED;
    }
    boolean isDeclined = outcome.getResult() == Result.RESULT_DECLINED;
    if (story.tries().size() >= Retries.MAX_EARLIER
        || (isDeclined && retries.meansNever(outcome.getResponseCode(), outcome.getAdviceCode()))) {
      return new Story(false, true, story.tries());
    }
    Try own = new Try(outcome.getAttempt(), outcome.getAcquirer(), isDeclined);
    for (Try each : story.tries()) {
      if (each.attempt() == own.attempt() && each.acquirer().equals(own.acquirer())) {
        return story;
      }
    }
    List<Try> tries = Stream.concat(story.tries().stream(), Stream.of(own)).toList();
    return new Story(false, story.isEnded(), tries);
  }
}
