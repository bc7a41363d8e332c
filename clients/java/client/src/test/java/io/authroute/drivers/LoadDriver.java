package io.authroute.drivers;

import io.authroute.client.AuthrouteClient;
import io.authroute.client.Decision;
import io.authroute.client.PaymentFlow;
import io.authroute.client.Receipt;
import io.authroute.v1.Payment;
import io.authroute.v1.Result;
import io.authroute.v1.RouteRequest;
import io.authroute.v1.Source;
import java.io.BufferedReader;
import java.io.IOException;
import java.io.InputStreamReader;
import java.time.Duration;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;
import java.util.concurrent.ConcurrentHashMap;
import java.util.concurrent.Semaphore;
import java.util.concurrent.ThreadLocalRandom;
import java.util.concurrent.atomic.AtomicLong;
import java.util.concurrent.atomic.LongAdder;
import java.util.concurrent.locks.LockSupport;
import java.util.stream.Collectors;
import java.util.stream.Stream;
import org.HdrHistogram.Histogram;
import org.HdrHistogram.Recorder;

/**
 * A gateway under load, for the chaos tests and the benchmarks. It is open-loop: latency counts
 * from when a payment was due, so queueing shows. Each command on stdin is answered with the
 * figures since the last.
 */
public final class LoadDriver {
  private static final List<String> ACQUIRERS = List.of("alpha", "beta");
  private static final int SATURATING_CALLS = 768;
  private static final int BILLING_PAGE = 2000;

  private final AuthrouteClient client;
  private final String idPrefix = Long.toHexString(ThreadLocalRandom.current().nextLong()) + "-";
  private final AtomicLong asked = new AtomicLong();
  private final Recorder latencies = new Recorder(3);
  private final Map<String, LongAdder> counts = new LinkedHashMap<>();
  private final LongAdder answered = counter("answered");
  private final LongAdder invalid = counter("invalid");
  private final LongAdder toBeta = counter("to_beta");
  private final Semaphore window = new Semaphore(SATURATING_CALLS);
  private volatile double perSecond; // negative to saturate
  private volatile int bins = 2000;
  private volatile boolean isBetaDown;
  private volatile Map<String, Receipt> followed; // by payment id

  private LoadDriver(AuthrouteClient client) {
    this.client = client;
  }

  public static void main(String[] arguments) throws IOException {
    Duration deadline = Duration.ofMillis(Long.parseLong(arguments[1]));
    var builder = AuthrouteClient.builder(arguments[0]).deadline(deadline);
    LoadDriver driver = new LoadDriver(builder.maxQueuedOutcomes(2_000_000).build());
    Thread load = new Thread(driver::generate, "load");
    load.setDaemon(true);
    load.start();
    var input = new BufferedReader(new InputStreamReader(System.in));
    for (String line; (line = input.readLine()) != null; ) {
      driver.obey(line.split("\t"));
      System.out.println(line.equals("kept") ? driver.takeKept() : driver.figures());
    }
  }

  private LongAdder counter(String name) {
    return counts.computeIfAbsent(name, key -> new LongAdder());
  }

  private void obey(String[] words) {
    switch (words[0]) {
      case "rate" -> perSecond = Double.parseDouble(words[1]);
      case "follow" -> followed = new ConcurrentHashMap<>();
      case "bins" -> bins = Integer.parseInt(words[1]);
      case "beta_down" -> isBetaDown = words[1].equals("1");
      case "bill" -> {
        for (int left = Integer.parseInt(words[1]); left > 0; left -= BILLING_PAGE) {
          var page = Stream.generate(this::nextRequest).limit(Math.min(left, BILLING_PAGE));
          client.routeAll(page.toList()).forEach(this::settle);
        }
      }
      case "flows" -> {
        for (int left = Integer.parseInt(words[1]); left > 0; left--) {
          timeFlow(Integer.parseInt(words[2]));
        }
      }
      case "flush" -> {
        perSecond = 0;
        LockSupport.parkNanos(200_000_000);
        client.flush(Duration.ofSeconds(120));
      }
      default -> {}
    }
  }

  private void generate() {
    long due = System.nanoTime();
    for (double rate = 0; ; ) {
      if (rate != perSecond || rate == 0) {
        LockSupport.parkNanos(1_000_000);
        rate = perSecond;
        due = System.nanoTime();
      } else if (rate < 0) {
        window.acquireUninterruptibly(64);
        for (int count = 0; count < 64; count++) {
          ask(System.nanoTime(), true);
        }
      } else {
        due += (long) (1e9 / rate);
        for (long early; (early = due - System.nanoTime()) > 0; ) {
          LockSupport.parkNanos(early);
        }
        ask(due, false);
      }
    }
  }

  private void ask(long due, boolean holdsPermit) {
    client
        .routeAsync(nextRequest())
        .thenAccept(
            decision -> {
              latencies.recordValue((System.nanoTime() - due) / 1000);
              settle(decision);
              if (holdsPermit) {
                window.release();
              }
            });
  }

  /** One payment, whose last attempt is approved after a save and a resumption. */
  private void timeFlow(int attempts) {
    RouteRequest request = nextRequest();
    long began = System.nanoTime();
    PaymentFlow flow = client.start(request);
    for (int attempt = 1; flow.next() && attempt < attempts; attempt++) {
      flow.report(flow.acquirer(), Result.RESULT_NOT_SENT);
    }
    client.resume(flow.save()).report(flow.acquirer(), Result.RESULT_APPROVED);
    latencies.recordValue((System.nanoTime() - began) / 1000);
    LockSupport.parkNanos(2_000_000);
  }

  /** BINs are log-uniform, so a few are large and most are small. */
  private RouteRequest nextRequest() {
    ThreadLocalRandom random = ThreadLocalRandom.current();
    int bin = bins > 0 ? (int) Math.pow(bins, random.nextDouble()) : random.nextInt(-bins);
    Payment.Builder payment =
        Payment.newBuilder()
            .setId(idPrefix + asked.incrementAndGet())
            .setMerchant("shop-" + bin % 20)
            .setIssuerCountry(bin % 300 % 3 == 0 ? "FR" : "US")
            .setIssuer("bank-" + bin % 300)
            .setBin(String.valueOf(bins > 0 ? 400_000 + bin : 40_000_000 + bin))
            .setAmountMinor(2500)
            .setCurrency("EUR");
    return RouteRequest.newBuilder().setPayment(payment).addAllAcquirers(ACQUIRERS).build();
  }

  private void settle(Decision decision) {
    List<String> order = decision.acquirers();
    boolean isExplained =
        decision.source() == Source.SOURCE_LEARNED || !decision.reason().isEmpty();
    if (order.size() != ACQUIRERS.size() || !order.containsAll(ACQUIRERS) || !isExplained) {
      invalid.increment();
    }
    boolean isBeta = order.get(0).equals("beta");
    double rate = isBeta ? (isBetaDown ? 0 : 0.9) : 0.75;
    boolean isApproved = ThreadLocalRandom.current().nextDouble() < rate;
    Result result = isApproved ? Result.RESULT_APPROVED : Result.RESULT_DECLINED;
    Receipt receipt = client.report(decision, order.get(0), result);
    if (followed != null) {
      followed.put(decision.request().getPayment().getId(), receipt);
    }
    toBeta.add(isBeta ? 1 : 0);
    answered.increment();
  }

  /** The ids of the outcomes that have been spooled or acknowledged since the last call. */
  private String takeKept() {
    List<String> ids =
        followed.entrySet().stream()
            .filter(each -> each.getValue().isSpooled() || each.getValue().isAcknowledged())
            .map(Map.Entry::getKey)
            .toList();
    ids.forEach(followed::remove);
    return ids.stream().map(id -> '"' + id + '"').toList().toString();
  }

  private String figures() {
    Map<String, Number> figures = new LinkedHashMap<>();
    counts.forEach((name, count) -> figures.put(name, count.sum()));
    client.counters().forEach((name, count) -> figures.put(name, count.getAsLong()));
    Histogram recent = latencies.getIntervalHistogram();
    figures.put("asked", asked.get());
    figures.put("queued", client.queuedOutcomes());
    figures.put("timed", recent.getTotalCount());
    figures.put("p50_us", recent.getValueAtPercentile(50));
    figures.put("p99_us", recent.getValueAtPercentile(99));
    figures.put("over_10_ms", recent.getCountBetweenValues(10_000, Long.MAX_VALUE / 4));
    figures.put("max_us", recent.getMaxValue());
    return figures.entrySet().stream()
        .map(each -> "\"" + each.getKey() + "\":" + each.getValue())
        .collect(Collectors.joining(",", "{", "}"));
  }
}
