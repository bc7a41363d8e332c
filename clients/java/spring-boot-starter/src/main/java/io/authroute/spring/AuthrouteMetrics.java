package io.authroute.spring;

import io.authroute.client.AuthrouteClient;
import io.micrometer.core.instrument.FunctionCounter;
import io.micrometer.core.instrument.Gauge;
import io.micrometer.core.instrument.MeterRegistry;
import io.micrometer.core.instrument.Timer;
import io.micrometer.core.instrument.binder.MeterBinder;
import java.time.Duration;
import java.util.concurrent.TimeUnit;
import java.util.function.LongSupplier;
import java.util.stream.LongStream;

/** A client's counters, its queue and its latency, for Micrometer. */
final class AuthrouteMetrics implements MeterBinder {
  private static final Duration[] BUCKETS =
      LongStream.of(500, 1000, 2000, 5000, 10_000, 25_000, 100_000)
          .mapToObj(micros -> Duration.ofNanos(1000 * micros))
          .toArray(Duration[]::new);

  private final AuthrouteClient client;

  AuthrouteMetrics(AuthrouteClient client) {
    this.client = client;
  }

  @Override
  public void bindTo(MeterRegistry registry) {
    client
        .counters()
        .forEach(
            (name, count) ->
                FunctionCounter.builder("authroute." + name, count, LongSupplier::getAsLong)
                    .register(registry));
    Gauge.builder("authroute.outcomes.queued", client::queuedOutcomes).register(registry);
    Gauge.builder("authroute.available", () -> client.isAvailable() ? 1 : 0).register(registry);
    Timer latency =
        Timer.builder("authroute.latency")
            .description("How long a payment waited for its decision")
            .serviceLevelObjectives(BUCKETS)
            .register(registry);
    client.onLatency(nanos -> latency.record(nanos, TimeUnit.NANOSECONDS));
  }
}
