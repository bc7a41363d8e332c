package io.authroute.client;

import com.google.protobuf.InvalidProtocolBufferException;
import io.authroute.client.restrictions.SavedRestrictions;
import io.authroute.v1.ExchangeRequest;
import io.authroute.v1.Payment;
import io.authroute.v1.ReportOutcomeRequest;
import io.authroute.v1.ReportOutcomeResponse;
import io.authroute.v1.Restrictions;
import io.authroute.v1.Result;
import io.authroute.v1.RouteRequest;
import io.authroute.v1.RouteResponse;
import io.grpc.Channel;
import io.grpc.ChannelCredentials;
import io.grpc.InsecureChannelCredentials;
import java.nio.file.Path;
import java.time.Duration;
import java.util.ArrayList;
import java.util.List;
import java.util.Map;
import java.util.Objects;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.Executor;
import java.util.concurrent.Executors;
import java.util.concurrent.LinkedBlockingQueue;
import java.util.concurrent.ScheduledExecutorService;
import java.util.concurrent.SynchronousQueue;
import java.util.concurrent.ThreadPoolExecutor;
import java.util.concurrent.TimeUnit;
import java.util.concurrent.locks.ReentrantLock;
import java.util.function.LongSupplier;

/**
 * Routes payments and reports their outcomes. It is thread-safe: share one in a process.
 *
 * <p>A sidecar that is slow, absent or wrong never causes an exception, or a wait past the
 * deadline. The answer is then the static order, marked with the reason.
 *
 * <pre>{@code
 * AuthrouteClient router = AuthrouteClient.connect("unix:/run/authroute/authroute.sock");
 * Decision decision = router.route(payment, List.of("alpha", "beta"));
 * if (!decision.acquirers().isEmpty()) {
 *   String acquirer = decision.acquirers().get(0);
 *   router.report(decision, acquirer, authorise(acquirer));
 * }
 * }</pre>
 */
public final class AuthrouteClient implements AutoCloseable {
  private static final long TICK_MS = 50;
  private static final int WARM_UP_ROUNDS = 2000;

  private final Counters counters = new Counters();
  private final History history = new History();
  private final Answers answers;
  private final ScheduledExecutorService clock =
      Executors.newSingleThreadScheduledExecutor(Threads.named("link"));
  private final ReentrantLock bulkTurn = new ReentrantLock(true);
  private final Duration wait;
  private final Duration closeTimeout;
  private final Transport transport;
  private final Outbox outbox;
  private final Link link;
  // An acknowledgement waits for the disk, so outcomes have a stream that no payment is behind.
  private final Link outcomeLink;
  private final Deadlines deadlines;

  private AuthrouteClient(Builder builder) {
    // The rest of the deadline is left for waking up and answering.
    wait = builder.deadline.multipliedBy(9).dividedBy(10);
    closeTimeout = builder.closeTimeout;
    transport = new Transport(builder.target, builder.credentials);
    // Grows when a caller's own code holds a thread, and ends by itself when idle.
    Executor callbacks =
        new ThreadPoolExecutor(
            0,
            Integer.MAX_VALUE,
            10,
            TimeUnit.SECONDS,
            new SynchronousQueue<>(),
            Threads.named("callbacks"));
    SavedRestrictions saved = new SavedRestrictions(builder.target, builder.directory);
    // One thread, so that saves keep their order, and no payment waits for the disk.
    Executor saver =
        new ThreadPoolExecutor(
            0, 1, 10, TimeUnit.SECONDS, new LinkedBlockingQueue<>(), Threads.named("save"));
    answers = new Answers(counters, saved.load(), heard -> saver.execute(() -> saved.save(heard)));
    outbox = new Outbox(builder.maxQueuedOutcomes, counters);
    Outbox none = new Outbox(0, counters);
    link = new Link(transport.channel, builder.deadline, none, answers, counters, callbacks);
    outcomeLink =
        new Link(transport.channel, builder.deadline, outbox, null, new Counters(), callbacks);
    deadlines = new Deadlines(callbacks);
    clock.scheduleWithFixedDelay(link::tick, 0, TICK_MS, TimeUnit.MILLISECONDS);
    clock.scheduleWithFixedDelay(outcomeLink::tick, 0, TICK_MS, TimeUnit.MILLISECONDS);
    warmUp(callbacks);
  }

  /**
   * Connects with the default settings. The sidecar need not be up yet.
   *
   * @param target {@code unix:PATH} or {@code HOST:PORT}
   * @return a client that has warmed up and made its first attempt to connect
   */
  public static AuthrouteClient connect(String target) {
    return builder(target).build();
  }

  /**
   * Starts a client with other settings.
   *
   * @param target {@code unix:PATH} or {@code HOST:PORT}
   * @return a builder with the defaults
   */
  public static Builder builder(String target) {
    return new Builder(target);
  }

  /**
   * Orders the acquirers for a payment's first attempt, within the deadline.
   *
   * @param payment never with a card number
   * @param acquirers the eligible ones, in static order
   * @return an order of those that are allowed, which may be none
   * @throws IllegalArgumentException if there are no acquirers
   */
  public Decision route(Payment payment, List<String> acquirers) {
    return route(request(payment, acquirers));
  }

  /**
   * Like {@link #route(Payment, List)}, for retries and other decision points too.
   *
   * @param request with at least one acquirer
   * @return an order of those that are allowed and untried, which may be none
   */
  public Decision route(RouteRequest request) {
    Call call = submit(request, wait.toNanos(), false, link.obstacle(false));
    link.pump();
    return call.await();
  }

  /**
   * Like {@link #route(Payment, List)}, without blocking.
   *
   * @param payment never with a card number
   * @param acquirers the eligible ones, in static order
   * @return a future that completes within the deadline, and never exceptionally
   */
  public CompletableFuture<Decision> routeAsync(Payment payment, List<String> acquirers) {
    return routeAsync(request(payment, acquirers));
  }

  /**
   * Like {@link #route(RouteRequest)}, without blocking. Futures complete in batches on the
   * client's threads, so give slow work that follows an executor of its own.
   *
   * @param request with at least one acquirer
   * @return a future that completes within the deadline, and never exceptionally
   */
  public CompletableFuture<Decision> routeAsync(RouteRequest request) {
    Call call = submit(request, wait.toNanos(), true, link.obstacle(false));
    if (!call.isDecided()) {
      deadlines.watch(call);
      link.pump();
    }
    return call.future;
  }

  /**
   * Routes a billing run a slice at a time, so that other callers keep their deadline. It has no
   * deadline of its own: it goes on for as long as the sidecar keeps answering.
   *
   * @param requests each with at least one acquirer
   * @return a decision for each, in order
   */
  public List<Decision> routeAll(List<RouteRequest> requests) {
    List<Decision> decisions = new ArrayList<>(requests.size());
    int slice = Link.MESSAGE_ROUTES / 2;
    for (int start = 0; start < requests.size(); start += slice) {
      bulkTurn.lock();
      try {
        List<Call> calls = new ArrayList<>();
        for (RouteRequest each : requests.subList(start, Math.min(start + slice, requests.size()))) {
          calls.add(submit(each, link.silenceNanos, false, link.obstacle(true)));
        }
        link.pump();
        calls.forEach(call -> decisions.add(call.await()));
      } finally {
        bulkTurn.unlock();
      }
    }
    return decisions;
  }

  /**
   * Queues what became of an attempt. It never blocks, and is resent until acknowledged.
   *
   * @param decision the one that the attempt followed
   * @param acquirer the one really used
   * @param result what became of the attempt
   * @return a receipt, which can give retry advice
   */
  public Receipt report(Decision decision, String acquirer, Result result) {
    return report(decision.outcome(acquirer, result).build());
  }

  /**
   * Like {@link #report(Decision, String, Result)}, with every field open.
   *
   * @param outcome usually from {@link Decision#outcome}
   * @return a receipt, which can give retry advice
   */
  public Receipt report(ReportOutcomeRequest outcome) {
    Receipt receipt = new Receipt(outcome, isAvailable() ? wait : Duration.ZERO, history);
    outbox.add(receipt);
    outcomeLink.pump();
    return receipt;
  }

  /** {@return whether a payment routed now would be put to the sidecar} */
  public boolean isAvailable() {
    return link.obstacle(false) == null;
  }

  /** {@return how many outcomes are yet to be acknowledged} */
  public int queuedOutcomes() {
    return outbox.size();
  }

  /**
   * Gives live totals by name, such as {@code routes.fallback.timeout}. Each suits a Micrometer
   * {@code FunctionCounter}.
   *
   * @return the same names for as long as the client lives
   */
  public Map<String, LongSupplier> counters() {
    return counters.readers();
  }

  /** {@return the channel, for the generated stubs} */
  public Channel channel() {
    return transport.channel;
  }

  /**
   * Waits until every outcome is acknowledged.
   *
   * @param timeout how long to wait
   * @return whether that happened in time
   */
  public boolean flush(Duration timeout) {
    return outbox.flush(timeout);
  }

  /** Flushes for a bounded time. Outcomes still queued then are counted as dropped. */
  @Override
  public void close() {
    flush(closeTimeout);
    link.close();
    outcomeLink.close();
    clock.shutdown();
    deadlines.close();
    transport.close();
  }

  private static RouteRequest request(Payment payment, List<String> acquirers) {
    return RouteRequest.newBuilder().setPayment(payment).addAllAcquirers(acquirers).build();
  }

  private Call submit(RouteRequest request, long waitNanos, boolean isAsync, Fallback obstacle) {
    if (request.getAcquirersCount() == 0) {
      throw new IllegalArgumentException("a payment needs at least one eligible acquirer");
    }
    Call call = new Call(request, waitNanos, isAsync, answers);
    if (obstacle != null) {
      call.fail(obstacle);
    } else if (request.getSerializedSize() > Link.MAX_ITEM_BYTES) {
      call.fail(Fallback.TOO_LARGE);
    } else {
      link.enqueue(call);
    }
    return call;
  }

  /** Loads and compiles a payment's path, which would otherwise cost the first one 70 ms. */
  private void warmUp(Executor callbacks) {
    Answers uncounted =
        new Answers(new Counters(), Restrictions.getDefaultInstance(), heard -> {});
    Payment payment = Payment.newBuilder().setId("warm-up").setBin("400000").build();
    try {
      for (int round = 0; round < WARM_UP_ROUNDS; round++) {
        RouteRequest request = request(payment, List.of("a", "b"));
        RouteResponse response = RouteResponse.newBuilder().addAcquirers("a").build();
        Call answered = new Call(request, 0, false, uncounted);
        answered.answer(RouteResponse.parseFrom(response.toByteString()));
        Decision late = new Call(request, 0, false, uncounted).await();
        ExchangeRequest.newBuilder()
            .addRoutes(request)
            .addOutcomes(late.outcome("a", Result.RESULT_APPROVED))
            .build()
            .toByteString();
        ReportOutcomeResponse.parseFrom(new byte[0]);
      }
      callbacks.execute(Thread::onSpinWait);
      link.firstTry.await(link.silenceNanos, TimeUnit.NANOSECONDS);
    } catch (InterruptedException interrupted) {
      Thread.currentThread().interrupt();
    } catch (InvalidProtocolBufferException impossible) {
      throw new AssertionError(impossible);
    }
  }

  /** A client's settings. */
  public static final class Builder {
    private final String target;
    private Duration deadline = Duration.ofMillis(10);
    private Duration closeTimeout = Duration.ofSeconds(5);
    private int maxQueuedOutcomes = 250_000;
    private Path directory = SavedRestrictions.usualDirectory();
    private ChannelCredentials credentials = InsecureChannelCredentials.create();

    private Builder(String target) {
      this.target = Objects.requireNonNull(target, "target");
    }

    /**
     * Sets the longest that routing may take. The default is 10 ms.
     *
     * @param deadline positive
     * @return this builder
     */
    public Builder deadline(Duration deadline) {
      require(!deadline.isNegative() && !deadline.isZero(), "the deadline must be positive");
      this.deadline = deadline;
      return this;
    }

    /**
     * Sets how long {@code close} waits for acknowledgements. The default is 5 s.
     *
     * @param timeout zero or more
     * @return this builder
     */
    public Builder closeTimeout(Duration timeout) {
      require(!timeout.isNegative(), "the timeout must not be negative");
      this.closeTimeout = timeout;
      return this;
    }

    /**
     * Sets how many outcomes may wait. Further ones are dropped. The default is 250,000.
     *
     * @param count positive
     * @return this builder
     */
    public Builder maxQueuedOutcomes(int count) {
      require(count > 0, "the queue must hold at least one outcome");
      this.maxQueuedOutcomes = count;
      return this;
    }

    /**
     * Sets where the restrictions last heard are kept, for a restart while the sidecar is down. The
     * default is {@code $AUTHROUTE_CLIENT_DIR}, or else {@code ~/.local/state/authroute}.
     *
     * @param directory made when first needed
     * @return this builder
     */
    public Builder directory(Path directory) {
      this.directory = Objects.requireNonNull(directory, "directory");
      return this;
    }

    /**
     * Sets the credentials for mutual TLS, which any address but loopback needs.
     *
     * @param credentials usually from {@code TlsChannelCredentials}
     * @return this builder
     */
    public Builder credentials(ChannelCredentials credentials) {
      this.credentials = Objects.requireNonNull(credentials, "credentials");
      return this;
    }

    /** {@return a client that has warmed up and made its first attempt to connect} */
    public AuthrouteClient build() {
      return new AuthrouteClient(this);
    }

    private static void require(boolean condition, String message) {
      if (!condition) {
        throw new IllegalArgumentException(message);
      }
    }
  }
}
