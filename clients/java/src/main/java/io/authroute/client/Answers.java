package io.authroute.client;

import com.google.protobuf.ByteString;
import io.authroute.v1.Drain;
import io.authroute.v1.Drains;
import io.authroute.v1.RouteRequest;
import io.authroute.v1.RouteResponse;
import io.authroute.v1.Source;
import java.util.ArrayList;
import java.util.Comparator;
import java.util.HashMap;
import java.util.LinkedHashSet;
import java.util.List;
import java.util.Map;
import java.util.concurrent.TimeUnit;

/** Makes and counts every decision: the sidecar's if it is sound, or else the static order. */
final class Answers {
  private final Counters counters;
  private volatile Map<String, Long> drainedUntilNanos = Map.of();

  Answers(Counters counters) {
    this.counters = counters;
  }

  void hear(Drains drains) {
    Map<String, Long> until = new HashMap<>();
    for (Drain drain : drains.getAcquirersList()) {
      long remaining = TimeUnit.MILLISECONDS.toNanos(drain.getRemainingMs());
      until.put(drain.getAcquirer(), System.nanoTime() + remaining);
    }
    drainedUntilNanos = until;
  }

  Decision accept(RouteRequest request, RouteResponse response) {
    List<String> order = List.copyOf(response.getAcquirersList());
    if (!isOrderOf(order, request.getAcquirersList())) {
      return fallBack(request, Fallback.BAD_ANSWER);
    }
    switch (response.getSource()) {
      case SOURCE_LEARNED -> counters.learned.increment();
      case SOURCE_STATIC -> counters.staticOrder.increment();
      default -> counters.sidecarFallback.increment();
    }
    return new Decision(
        order,
        response.getSource(),
        response.getReason(),
        response.getProbability(),
        response.getToken(),
        request);
  }

  /** The order offered, with the drains last heard of at the end. */
  Decision fallBack(RouteRequest request, Fallback why) {
    counters.fallbacks.get(why).increment();
    List<String> order = new ArrayList<>(new LinkedHashSet<>(request.getAcquirersList()));
    Map<String, Long> until = drainedUntilNanos;
    long now = System.nanoTime();
    if (request.getDecisionPoint().isEmpty()) {
      order.sort(Comparator.comparing(name -> until.getOrDefault(name, now) - now > 0));
    }
    return new Decision(
        List.copyOf(order), Source.SOURCE_FALLBACK, why.reason, 1, ByteString.EMPTY, request);
  }

  private static boolean isOrderOf(List<String> order, List<String> offered) {
    for (int place = 0; place < order.size(); place++) {
      if (!offered.contains(order.get(place)) || order.indexOf(order.get(place)) != place) {
        return false;
      }
    }
    return !order.isEmpty();
  }
}
