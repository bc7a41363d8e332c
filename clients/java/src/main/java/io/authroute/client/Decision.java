package io.authroute.client;

import com.google.protobuf.ByteString;
import io.authroute.v1.ReportOutcomeRequest;
import io.authroute.v1.Result;
import io.authroute.v1.RouteRequest;
import io.authroute.v1.Source;
import java.util.List;

/**
 * An order of acquirers, from the sidecar or in its place.
 *
 * @param acquirers those to try, best first; there is at least one, and all of them were offered
 * @param source whether the order was learned, is static by configuration, or is a fallback
 * @param reason "code: explanation", or empty for a learned order
 * @param probability the chance that this first acquirer was put first
 * @param token goes back with the outcome; a fallback may have none
 * @param request what was asked
 */
public record Decision(
    List<String> acquirers,
    Source source,
    String reason,
    double probability,
    ByteString token,
    RouteRequest request) {

  /**
   * Starts the report of an attempt, to which a response code and more can be added.
   *
   * @param acquirer the one really used
   * @param result what became of the attempt
   * @return a report with the token if there is one, or else with the payment
   */
  public ReportOutcomeRequest.Builder outcome(String acquirer, Result result) {
    ReportOutcomeRequest.Builder outcome =
        ReportOutcomeRequest.newBuilder()
            .setToken(token)
            .setAcquirer(acquirer)
            .setResult(result)
            .setDoNotLearn(request.getDoNotLearn());
    if (token.isEmpty()) {
      outcome
          .setPayment(request.getPayment())
          .setAttempt(request.getAttempt())
          .setDecisionPoint(request.getDecisionPoint());
    }
    return outcome;
  }

  /** Leaves out the payment, so that a decision is safe to log. */
  @Override
  public String toString() {
    return acquirers + " " + source + (reason.isEmpty() ? "" : " (" + reason + ")");
  }
}
