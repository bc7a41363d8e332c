package io.authroute.client;

import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertFalse;
import static org.junit.jupiter.api.Assertions.assertThrows;
import static org.junit.jupiter.api.Assertions.assertTrue;

import io.authroute.v1.Disposition;
import io.authroute.v1.ExchangeRequest;
import io.authroute.v1.ExchangeResponse;
import io.authroute.v1.GetStatsRequest;
import io.authroute.v1.GetStatsResponse;
import io.authroute.v1.Payment;
import io.authroute.v1.Result;
import io.authroute.v1.RouteRequest;
import io.authroute.v1.RouterGrpc;
import io.authroute.v1.Source;
import io.grpc.Server;
import io.grpc.netty.shaded.io.grpc.netty.NettyServerBuilder;
import io.grpc.stub.StreamObserver;
import java.io.IOException;
import java.net.InetAddress;
import java.net.InetSocketAddress;
import java.nio.file.Path;
import java.time.Duration;
import java.util.List;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.CopyOnWriteArrayList;
import java.util.concurrent.ForkJoinPool;
import java.util.concurrent.atomic.AtomicInteger;
import java.util.stream.IntStream;
import org.junit.jupiter.api.AfterEach;
import org.junit.jupiter.api.BeforeEach;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.Timeout;
import org.junit.jupiter.api.io.TempDir;

/** What is particular to Java. The cases shared with the Python client are in tests/clients. */
@Timeout(60)
class AuthrouteClientTest {
  private static final List<String> ACQUIRERS = List.of("a", "b");

  private final AtomicInteger messages = new AtomicInteger();
  private volatile CompletableFuture<Void> gate = CompletableFuture.completedFuture(null);
  private Server server;
  private AuthrouteClient client;

  @BeforeEach
  void start(@TempDir Path directory) throws IOException, InterruptedException {
    var address = new InetSocketAddress(InetAddress.getLoopbackAddress(), 0);
    server = NettyServerBuilder.forAddress(address).addService(new Reversing()).build().start();
    client =
        AuthrouteClient.builder("localhost:" + server.getPort())
            .deadline(Duration.ofSeconds(5))
            .directory(directory)
            .build();
    while (!client.isAvailable()) {
      Thread.sleep(10);
    }
  }

  @AfterEach
  void stop() {
    gate.complete(null);
    client.close();
    server.shutdownNow();
  }

  @Test
  void eachOfManyThreadsGetsItsOwnAnswer() {
    Runnable payments =
        () ->
            IntStream.range(0, 4000)
                .parallel()
                .forEach(
                    number -> {
                      Decision decision = client.route(payment(number), ACQUIRERS);
                      assertEquals("p" + number, decision.token().toStringUtf8());
                      client.report(decision, "b", Result.RESULT_APPROVED);
                    });
    new ForkJoinPool(16).submit(payments).join();
    assertTrue(client.flush(Duration.ofSeconds(30)));
    assertEquals(4000, client.counters().get("outcomes.accepted").getAsLong());
  }

  @Test
  void callsThatQueueShareAMessage() {
    gate = new CompletableFuture<>();
    int before = messages.get();
    var futures = IntStream.range(0, 200).mapToObj(n -> client.routeAsync(payment(n), ACQUIRERS));
    List<CompletableFuture<Decision>> all = futures.toList();
    gate.complete(null);
    all.forEach(future -> assertEquals(List.of("b", "a"), future.join().acquirers()));
    assertTrue(messages.get() - before < 10);
  }

  @Test
  void aCallbackThatBlocksHoldsUpNobodyElse() {
    gate = new CompletableFuture<>();
    CompletableFuture<Decision> nested =
        client
            .routeAsync(payment(1), ACQUIRERS)
            .thenApply(x -> client.route(payment(2), ACQUIRERS));
    gate.complete(null);
    assertEquals(Source.SOURCE_LEARNED, nested.join().source());
  }

  @Test
  void anInterruptedCallerGetsTheStaticOrderAndStaysInterrupted() {
    gate = new CompletableFuture<>();
    Thread.currentThread().interrupt();
    assertEquals(ACQUIRERS, client.route(payment(1), ACQUIRERS).acquirers());
    assertTrue(Thread.interrupted());
  }

  @Test
  void aListenerHearsTheLatencyOfEachDecision() {
    List<Long> nanos = new CopyOnWriteArrayList<>();
    client.onLatency(nanos::add);
    client.route(payment(1), ACQUIRERS);
    client.routeAsync(payment(2), ACQUIRERS).join();
    assertEquals(2, nanos.stream().filter(each -> each > 0).count());
  }

  @Test
  void ofManyThreadsThatShareAPaymentOneGetsAnAcquirer() {
    PaymentFlow flow = client.start(payment(1), ACQUIRERS);
    assertThrows(IllegalStateException.class, flow::acquirer);
    assertEquals(1, IntStream.range(0, 64).parallel().filter(number -> flow.next()).count());
  }

  @Test
  void generatedStubsWorkOnTheSameChannel() {
    var stub = RouterGrpc.newBlockingStub(client.channel());
    assertEquals(7, stub.getStats(GetStatsRequest.getDefaultInstance()).getRouted());
  }

  @Test
  void aDecisionPrintsNothingOfThePayment() {
    assertFalse(client.route(payment(98765), ACQUIRERS).toString().contains("98765"));
  }

  @Test
  void badSettingsAreRefused() {
    var builder = AuthrouteClient.builder("localhost:1");
    assertThrows(IllegalArgumentException.class, () -> builder.deadline(Duration.ZERO));
    assertThrows(IllegalArgumentException.class, () -> builder.maxQueuedOutcomes(0));
  }

  private static Payment payment(int number) {
    return Payment.newBuilder().setId("p" + number).build();
  }

  /** Reverses two acquirers and echoes the id as the token, once the gate is open. */
  private final class Reversing extends RouterGrpc.RouterImplBase {
    @Override
    public void getStats(GetStatsRequest request, StreamObserver<GetStatsResponse> answers) {
      answers.onNext(GetStatsResponse.newBuilder().setRouted(7).build());
      answers.onCompleted();
    }

    @Override
    public StreamObserver<ExchangeRequest> exchange(StreamObserver<ExchangeResponse> answers) {
      return new StreamObserver<>() {
        @Override
        public void onNext(ExchangeRequest request) {
          gate.join();
          messages.incrementAndGet();
          ExchangeResponse.Builder response = ExchangeResponse.newBuilder();
          for (RouteRequest route : request.getRoutesList()) {
            response
                .addRoutesBuilder()
                .addAcquirers(route.getAcquirers(1))
                .addAcquirers(route.getAcquirers(0))
                .setSource(Source.SOURCE_LEARNED)
                .setToken(route.getPayment().getIdBytes());
          }
          for (int count = 0; count < request.getOutcomesCount(); count++) {
            response.addOutcomesBuilder().setDisposition(Disposition.DISPOSITION_ACCEPTED);
          }
          answers.onNext(response.build());
        }

        @Override
        public void onError(Throwable error) {}

        @Override
        public void onCompleted() {}
      };
    }
  }
}
