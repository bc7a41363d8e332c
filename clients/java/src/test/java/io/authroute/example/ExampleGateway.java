package io.authroute.example;

import io.authroute.client.AuthrouteClient;
import io.authroute.client.Decision;
import io.authroute.v1.Payment;
import io.authroute.v1.Result;
import io.authroute.v1.RouteRequest;
import java.time.Duration;
import java.util.List;
import java.util.Random;
import java.util.UUID;

/** A gateway with two simulated acquirers. The better one is unreachable in the third round. */
public final class ExampleGateway {
  private static final List<String> STATIC_ORDER = List.of("alpha", "beta");
  private static final int ROUNDS = 5;
  private static final int PAYMENTS = 2000;

  private final Random random = new Random(1);
  private final AuthrouteClient router;
  private boolean isBetaDown;
  private int sentToBeta;

  private ExampleGateway(AuthrouteClient router) {
    this.router = router;
  }

  public static void main(String[] arguments) {
    String target = arguments.length > 0 ? arguments[0] : "unix:authroute-state/authroute.sock";
    try (AuthrouteClient router = AuthrouteClient.connect(target)) {
      new ExampleGateway(router).run();
    }
  }

  private void run() {
    for (int round = 1; round <= ROUNDS; round++) {
      isBetaDown = round == 3;
      sentToBeta = 0;
      int approved = 0;
      for (int count = 0; count < PAYMENTS; count++) {
        approved += pay(nextPayment()) ? 1 : 0;
        if (!router.isAvailable()) { // these acquirers take no time, so a round could pass it by
          router.flush(Duration.ofMillis(20));
        }
      }
      System.out.printf(
          "round %d: beta is %-4s and gets %3d%%; %d%% approved%n",
          round, isBetaDown ? "down" : "up", 100 * sentToBeta / PAYMENTS, 100 * approved / PAYMENTS);
    }
    router
        .counters()
        .forEach(
            (name, count) -> {
              if (count.getAsLong() > 0) {
                System.out.println(name + " " + count.getAsLong());
              }
            });
  }

  private boolean pay(Payment payment) {
    RouteRequest.Builder request =
        RouteRequest.newBuilder().setPayment(payment).addAllAcquirers(STATIC_ORDER);
    while (true) {
      Decision decision = router.route(request.build());
      if (decision.acquirers().isEmpty()) {
        return false;
      }
      String acquirer = decision.acquirers().get(0);
      Result result = authorise(acquirer);
      if (!router.report(decision, acquirer, result).tryNextAcquirer()) {
        return result == Result.RESULT_APPROVED;
      }
      request.addEarlierBuilder().setAcquirer(acquirer).setResult(result);
    }
  }

  private Payment nextPayment() {
    return Payment.newBuilder()
        .setId(UUID.randomUUID().toString())
        .setMerchant("example-shop")
        .setIssuerCountry("NL")
        .setBin(String.valueOf(410_000 + random.nextInt(50)))
        .setAmountMinor(2500)
        .setCurrency("EUR")
        .build();
  }

  private Result authorise(String acquirer) {
    boolean isBeta = acquirer.equals("beta");
    sentToBeta += isBeta ? 1 : 0;
    if (isBeta && isBetaDown) {
      return Result.RESULT_NOT_SENT;
    }
    boolean isApproved = random.nextDouble() < (isBeta ? 0.90 : 0.78);
    return isApproved ? Result.RESULT_APPROVED : Result.RESULT_DECLINED;
  }
}
