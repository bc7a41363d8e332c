package io.authroute.spring;

import static org.assertj.core.api.Assertions.assertThat;

import io.authroute.client.AuthrouteClient;
import io.authroute.client.FakeAuthrouteClient;
import io.authroute.client.PaymentFlow;
import io.authroute.v1.Payment;
import io.authroute.v1.Result;
import io.micrometer.core.instrument.binder.MeterBinder;
import io.micrometer.core.instrument.simple.SimpleMeterRegistry;
import java.nio.file.Path;
import java.util.List;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.io.TempDir;
import org.springframework.boot.actuate.health.HealthIndicator;
import org.springframework.boot.actuate.health.Status;
import org.springframework.boot.autoconfigure.AutoConfigurations;
import org.springframework.boot.test.context.FilteredClassLoader;
import org.springframework.boot.test.context.runner.ApplicationContextRunner;

/** The example gateway's tests run it in whole applications, on Boot 3 and on Boot 4. */
class AuthrouteAutoConfigurationTest {
  private static final String BOOT_4_HEALTH = "org.springframework.boot.health";

  @TempDir Path folder;

  private ApplicationContextRunner application(String... absentPackages) {
    return new ApplicationContextRunner()
        .withClassLoader(new FilteredClassLoader(absentPackages))
        .withConfiguration(AutoConfigurations.of(AuthrouteAutoConfiguration.class))
        .withPropertyValues(
            "authroute.target=unix:" + folder.resolve("absent"),
            "authroute.directory=" + folder.resolve("client"),
            "authroute.close-timeout=0s");
  }

  private static void pay(AuthrouteClient client) {
    PaymentFlow flow = client.start(Payment.getDefaultInstance(), List.of("a"));
    while (flow.next()) {
      flow.report(flow.acquirer(), Result.RESULT_APPROVED);
    }
  }

  @Test
  void withNoSidecarItIsUpAndAShutdownSpools() {
    application(BOOT_4_HEALTH)
        .withPropertyValues("authroute.max-queued-outcomes=1")
        .run(
            context -> {
              pay(context.getBean(AuthrouteClient.class));
              pay(context.getBean(AuthrouteClient.class));
              var health = context.getBean(HealthIndicator.class).health();
              assertThat(health.getStatus()).isEqualTo(Status.UP);
              assertThat(health.getDetails())
                  .containsEntry("sidecar", "unavailable")
                  .containsEntry("droppedOutcomes", 1L);
            });
    assertThat(folder.resolve("client")).isDirectoryContaining("glob:**.spool");
  }

  @Test
  void anApplicationsOwnClientIsUsedAndMeasured() {
    application(BOOT_4_HEALTH)
        .withBean(FakeAuthrouteClient.class, () -> new FakeAuthrouteClient())
        .run(
            context -> {
              var registry = new SimpleMeterRegistry();
              context.getBean(MeterBinder.class).bindTo(registry);
              pay(context.getBean(AuthrouteClient.class));
              assertThat(registry.get("authroute.latency").timer().count()).isOne();
              var learned = registry.get("authroute.routes.learned").functionCounter();
              assertThat(learned.count()).isOne();
            });
  }

  @Test
  void itNeedsNeitherActuatorNorMicrometer() {
    application(BOOT_4_HEALTH, "org.springframework.boot.actuate", "io.micrometer")
        .run(
            context ->
                assertThat(context)
                    .hasSingleBean(AuthrouteClient.class)
                    .doesNotHaveBean("authrouteMetrics")
                    .doesNotHaveBean("authrouteHealthIndicator"));
  }

  @Test
  void aBadSettingIsNamed() {
    application()
        .withPropertyValues("authroute.tls.ca=ca.pem")
        .run(context -> assertThat(context).getFailure().hasMessageContaining("ca, cert and key"));
    application()
        .withPropertyValues("authroute.target=/run/authroute.sock")
        .run(context -> assertThat(context).getFailure().hasMessageContaining("unix:PATH"));
  }
}
