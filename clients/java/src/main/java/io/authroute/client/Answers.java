package io.authroute.client;

import com.google.protobuf.ByteString;
import io.authroute.client.restrictions.Rules;
import io.authroute.client.restrictions.Scope;
import io.authroute.v1.Drain;
import io.authroute.v1.EarlierAttempt;
import io.authroute.v1.ExchangeResponse;
import io.authroute.v1.Restrictions;
import io.authroute.v1.Result;
import io.authroute.v1.RouteRequest;
import io.authroute.v1.RouteResponse;
import io.authroute.v1.Source;
import java.util.Comparator;
import java.util.List;
import java.util.OptionalDouble;
import java.util.concurrent.TimeUnit;
import java.util.function.Consumer;
import java.util.stream.Stream;

/** Makes and counts every decision: the sidecar's if it is sound, or else the static order. */
final class Answers {
  private static final String NONE_ALLOWED =
      "none-allowed: the rules allow none of the acquirers offered";
  private static final String ALL_TRIED = "no-attempts-left: every acquirer allowed was tried";
  private static final String MAY_BE_CHARGED =
      "may-be-charged: an earlier attempt may have charged the card";
  private static final String NO_ADVICE =
      "no-advice: only the sidecar can tell whether this decline may be retried";

  private record Drained(String acquirer, long untilNanos, Scope scope) {
    Drained(Drain drain) {
      this(
          drain.getAcquirer(),
          System.nanoTime() + TimeUnit.MILLISECONDS.toNanos(drain.getRemainingMs()),
          new Scope(drain.getConditionsList()));
    }
  }

  private final Counters counters;
  private final Consumer<Restrictions> save;
  private volatile Rules rules;
  private volatile List<Drained> drains = List.of();

  Answers(Counters counters, Restrictions lastHeard, Consumer<Restrictions> save) {
    this.counters = counters;
    this.rules = new Rules(lastHeard);
    this.save = save;
  }

  String restrictionsVersion() {
    return rules.version;
  }

  void hear(ExchangeResponse response) {
    if (response.hasDrains()) {
      var forAll = response.getDrains().getAcquirersList().stream();
      var scoped = response.getDrains().getScopedList().stream();
      drains = Stream.concat(forAll, scoped).map(Drained::new).toList();
    }
    if (response.hasRestrictions()) {
      rules = new Rules(response.getRestrictions());
      save.accept(response.getRestrictions());
    }
  }

  Decision accept(RouteRequest request, RouteResponse response) {
    List<String> order = List.copyOf(response.getAcquirersList());
    String reason = response.getReason();
    if ((order.isEmpty() && reason.isEmpty()) || !isOrderOf(order, request.getAcquirersList())) {
      return fallBack(request, Fallback.BAD_ANSWER);
    }
    if (!reason.isEmpty() && !order.isEmpty()) {
      // A sidecar that has lost its configuration knows no restrictions.
      order = List.copyOf(rules.allowed(request, order));
      reason = order.isEmpty() ? NONE_ALLOWED : reason;
    }
    switch (response.getSource()) {
      case SOURCE_LEARNED -> counters.learned.increment();
      case SOURCE_STATIC -> counters.staticOrder.increment();
      default -> counters.sidecarFallback.increment();
    }
    boolean isEstimated =
        response.hasApprovalChance()
            && !order.isEmpty()
            && order.get(0).equals(response.getAcquirers(0));
    return new Decision(
        order,
        response.getSource(),
        reason,
        response.getProbability(),
        response.getToken(),
        request,
        isEstimated ? OptionalDouble.of(response.getApprovalChance()) : OptionalDouble.empty());
  }

  /** The order offered, less what is forbidden or was tried, and with the drained at the end. */
  Decision fallBack(RouteRequest request, Fallback why) {
    counters.fallbacks.get(why).increment();
    List<Result> sent =
        request.getEarlierList().stream()
            .map(EarlierAttempt::getResult)
            .filter(result -> result != Result.RESULT_NOT_SENT)
            .toList();
    if (!sent.isEmpty()) {
      boolean areDeclines = sent.stream().allMatch(result -> result == Result.RESULT_DECLINED);
      return own(request, List.of(), areDeclines ? NO_ADVICE : MAY_BE_CHARGED);
    }
    List<String> order = rules.allowed(request, request.getAcquirersList());
    if (order.isEmpty()) {
      return own(request, order, NONE_ALLOWED);
    }
    request.getEarlierList().forEach(earlier -> order.remove(earlier.getAcquirer()));
    long now = System.nanoTime();
    List<String> drained =
        drains.stream()
            .filter(each -> each.untilNanos() - now > 0 && request.getDecisionPoint().isEmpty())
            .filter(each -> each.scope().contains(request))
            .map(Drained::acquirer)
            .toList();
    order.sort(Comparator.comparing(drained::contains));
    return own(request, order, order.isEmpty() ? ALL_TRIED : why.reason);
  }

  private static Decision own(RouteRequest request, List<String> order, String reason) {
    return new Decision(
        List.copyOf(order),
        Source.SOURCE_FALLBACK,
        reason,
        1,
        ByteString.EMPTY,
        request,
        OptionalDouble.empty());
  }

  private static boolean isOrderOf(List<String> order, List<String> offered) {
    for (int place = 0; place < order.size(); place++) {
      if (!offered.contains(order.get(place)) || order.indexOf(order.get(place)) != place) {
        return false;
      }
    }
    return true;
  }
}
