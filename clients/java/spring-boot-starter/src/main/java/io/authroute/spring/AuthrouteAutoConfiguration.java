package io.authroute.spring;

import io.authroute.client.AuthrouteClient;
import io.authroute.client.texts.Log;
import io.micrometer.core.instrument.binder.MeterBinder;
import java.io.IOException;
import java.util.Map;
import java.util.TreeMap;
import org.apache.commons.logging.LogFactory;
import org.springframework.boot.autoconfigure.AutoConfiguration;
import org.springframework.boot.autoconfigure.condition.ConditionalOnClass;
import org.springframework.boot.autoconfigure.condition.ConditionalOnMissingBean;
import org.springframework.boot.autoconfigure.condition.ConditionalOnProperty;
import org.springframework.boot.context.properties.EnableConfigurationProperties;
import org.springframework.context.annotation.Bean;
import org.springframework.context.annotation.Configuration;

/** Gives an application one client, unless it has its own, and reports on whichever it has. */
@AutoConfiguration
@EnableConfigurationProperties(AuthrouteProperties.class)
public class AuthrouteAutoConfiguration {
  private static final String SHOWS_HEALTH = "management.health.authroute.enabled";

  /** Spring closes it after the web server has drained, and after every bean that uses it. */
  @Bean
  @ConditionalOnMissingBean
  AuthrouteClient authrouteClient(AuthrouteProperties properties) throws IOException {
    var logger = LogFactory.getLog(Log.NAME);
    Log.sendTo(
        (level, message) -> {
          if (level == System.Logger.Level.INFO) {
            logger.info(message);
          } else {
            logger.warn(message);
          }
        });
    return properties.connect();
  }

  /** Payments go on without the sidecar, so its state is a detail, and the status is always UP. */
  static Map<String, Object> healthOf(AuthrouteClient client) {
    return new TreeMap<>(
        Map.of(
            "sidecar", client.isAvailable() ? "available" : "unavailable",
            "queuedOutcomes", client.queuedOutcomes(),
            "droppedOutcomes", client.counters().get("outcomes.dropped").getAsLong()));
  }

  @Configuration(proxyBeanMethods = false)
  @ConditionalOnClass(MeterBinder.class)
  static class Metrics {
    @Bean
    MeterBinder authrouteMetrics(AuthrouteClient client) {
      return new AuthrouteMetrics(client);
    }
  }

  // Boot 4 has the same two health types as Boot 3, in another package.

  @Configuration(proxyBeanMethods = false)
  @ConditionalOnClass(name = "org.springframework.boot.actuate.health.HealthIndicator")
  @ConditionalOnProperty(name = SHOWS_HEALTH, matchIfMissing = true)
  static class Boot3Health {
    @Bean
    @ConditionalOnMissingBean(name = "authrouteHealthIndicator")
    org.springframework.boot.actuate.health.HealthIndicator authrouteHealthIndicator(
        AuthrouteClient client) {
      return () ->
          org.springframework.boot.actuate.health.Health.up().withDetails(healthOf(client)).build();
    }
  }

  @Configuration(proxyBeanMethods = false)
  @ConditionalOnClass(name = "org.springframework.boot.health.contributor.HealthIndicator")
  @ConditionalOnProperty(name = SHOWS_HEALTH, matchIfMissing = true)
  static class Boot4Health {
    @Bean
    @ConditionalOnMissingBean(name = "authrouteHealthIndicator")
    org.springframework.boot.health.contributor.HealthIndicator authrouteHealthIndicator(
        AuthrouteClient client) {
      return () ->
          org.springframework.boot.health.contributor.Health.up()
              .withDetails(healthOf(client))
              .build();
    }
  }
}
