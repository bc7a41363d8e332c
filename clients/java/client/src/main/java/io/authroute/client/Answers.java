package io.authroute.client;

import com.google.protobuf.ByteString;
import io.authroute.client.restrictions.Nobody;
import io.authroute.client.restrictions.Retries;
import io.authroute.client.restrictions.Rules;
import io.authroute.client.restrictions.Scope;
import io.authroute.v1.Drain;
import io.authroute.v1.ExchangeResponse;
import io.authroute.v1.Restrictions;
import io.authroute.v1.RouteRequest;
import io.authroute.v1.RouteResponse;
import io.authroute.v1.Source;
import java.util.Comparator;
import java.util.List;
import java.util.OptionalDouble;
import java.util.concurrent.ExecutionException;
import java.util.concurrent.Executor;
import java.util.concurrent.FutureTask;
import java.util.concurrent.TimeUnit;
import java.util.stream.Stream;

/** Makes and counts every decision: the sidecar's if it is sound, or else the static order. */
final class Answers {
  private record Drained(String acquirer, long untilNanos, Scope scope) {
    Drained(Drain drain) {
      this(
          drain.getAcquirer(),
          System.nanoTime() + TimeUnit.MILLISECONDS.toNanos(drain.getRemainingMs()),
          new Scope(drain.getConditionsList()));
    }
  }

  /** The client's own order. It is empty if there is an objection, which is otherwise null. */
  record Order(List<String> acquirers, Nobody objection) {
    static Order of(Nobody objection) {
      return new Order(List.of(), objection);
    }
  }

  /** Long lists take tens of milliseconds to index, which the stream's thread cannot spare. */
  private record Heard(Restrictions restrictions, FutureTask<Rules> indexing, Retries retries) {
    Rules rules() {
      indexing.run(); // unless another thread has begun it
      try {
        return indexing.get();
      } catch (InterruptedException interrupted) {
        Thread.currentThread().interrupt();
        return new Rules(restrictions);
      } catch (ExecutionException failed) {
        throw new IllegalStateException(failed.getCause());
      }
    }
  }

  private static final Executor INDEXER = Threads.asNeeded("restrictions");

  private final Counters counters;
  private volatile Heard heard;
  private volatile List<Drained> drains = List.of();

  Answers(Counters counters, Restrictions lastHeard) {
    this.counters = counters;
    restrict(lastHeard);
  }

  Restrictions restrictions() {
    return heard.restrictions();
  }

  Retries retries() {
    return heard.retries();
  }

  void restrict(Restrictions restrictions) {
    var indexing = new FutureTask<>(() -> new Rules(restrictions));
    heard = new Heard(restrictions, indexing, new Retries(restrictions));
    if (restrictions.getRestrictionsCount() > 0) {
      INDEXER.execute(indexing);
    }
  }

  void hear(ExchangeResponse response) {
    if (response.hasDrains()) {
      var forAll = response.getDrains().getAcquirersList().stream();
      var scoped = response.getDrains().getScopedList().stream();
      drains = Stream.concat(forAll, scoped).map(Drained::new).toList();
    }
    if (response.hasRestrictions()) {
      restrict(response.getRestrictions());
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
      order = List.copyOf(heard.rules().allowed(request, order));
      reason = order.isEmpty() ? Nobody.NONE_ALLOWED.reason : reason;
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

  Decision fallBack(RouteRequest request, Fallback why) {
    counters.fallbacks.get(why).increment();
    Order own = order(request);
    return new Decision(
        own.acquirers(),
        Source.SOURCE_FALLBACK,
        own.objection() == null ? why.reason : own.objection().reason,
        1,
        ByteString.EMPTY,
        request,
        OptionalDouble.empty());
  }

  /** The order offered, less what is forbidden or was tried, and with the drained at the end. */
  Order order(RouteRequest request) {
    Nobody objection = retries().objection(request.getEarlierList());
    if (objection != null) {
      return Order.of(objection);
    }
    List<String> order = heard.rules().allowed(request, request.getAcquirersList());
    if (order.isEmpty()) {
      return Order.of(Nobody.NONE_ALLOWED);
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
    return new Order(List.copyOf(order), order.isEmpty() ? Nobody.NO_ATTEMPTS_LEFT : null);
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
