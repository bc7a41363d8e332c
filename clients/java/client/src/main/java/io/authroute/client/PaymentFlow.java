package io.authroute.client;

import com.google.protobuf.ByteString;
import io.authroute.client.restrictions.Nobody;
import io.authroute.client.texts.Sealed;
import io.authroute.client.texts.Texts;
import io.authroute.v1.EarlierAttempt;
import io.authroute.v1.ReportOutcomeRequest;
import io.authroute.v1.Result;
import io.authroute.v1.RouteRequest;
import io.authroute.v1.SavedPayment;
import java.util.List;
import java.util.Objects;
import java.util.Optional;
import java.util.UUID;
import java.util.concurrent.locks.ReentrantLock;
import java.util.function.Supplier;

/**
 * Gives a payment's acquirers one at a time, for as long as another attempt is safe.
 *
 * <pre>{@code
 * PaymentFlow flow = router.start(payment, List.of("alpha", "beta"));
 * while (flow.next()) {
 *   Reply reply = authorise(flow.acquirer());
 *   flow.report(flow.acquirer(), reply.result(), reply.code());
 * }
 * }</pre>
 *
 * <p>It gives each acquirer once. It gives none while an attempt has no result, or after any result
 * that may have charged the card. It is thread-safe.
 */
public final class PaymentFlow {
  private final ReentrantLock lock = new ReentrantLock(); // a monitor would pin a virtual thread
  private final AuthrouteClient client;
  private final SavedPayment.Builder state;
  private final boolean mayGoOn;
  private Receipt lastReceipt; // for the first result of the last attempt
  private volatile String acquirer;
  private volatile Decision decision;
  private volatile String reason = "";

  private PaymentFlow(AuthrouteClient client, SavedPayment.Builder state, boolean mayGoOn) {
    this.client = client;
    this.state = state;
    this.mayGoOn = mayGoOn;
  }

  static PaymentFlow begin(AuthrouteClient client, RouteRequest request) {
    if (request.getAttempt() != 0 || request.getEarlierCount() != 0) {
      throw new IllegalArgumentException("a payment starts with no attempts; resume a saved one");
    }
    SavedPayment.Builder state = SavedPayment.newBuilder().setRequest(request);
    if (request.getPayment().getId().isEmpty()) {
      state.getRequestBuilder().getPaymentBuilder().setId(UUID.randomUUID().toString());
    }
    return new PaymentFlow(client, state, true);
  }

  static PaymentFlow restore(AuthrouteClient client, String saved, boolean mayGoOn) {
    String refusal = "this is not a saved payment, or it has been cut short or changed";
    SavedPayment state =
        Sealed.unseal(saved, SavedPayment.parser())
            .filter(found -> found.getRequest().getAcquirersCount() > 0)
            .orElseThrow(() -> new IllegalArgumentException(refusal));
    return new PaymentFlow(client, state.toBuilder(), mayGoOn);
  }

  /**
   * Moves on to the next attempt. A retry may wait for two of the client's deadlines.
   *
   * @return whether there is an {@link #acquirer} to try now; if not, {@link #reason} says why
   */
  public boolean next() {
    return locked(
        () -> {
          acquirer = null;
          Nobody objection = objection();
          if (objection != null) {
            reason = objection.reason;
            return false;
          }
          decision = client.route(state.getRequest());
          if (decision.acquirers().isEmpty()) {
            reason = decision.reason();
            return false;
          }
          reason = "";
          acquirer = decision.acquirers().get(0);
          addAttempt(acquirer, decision.token());
          return true;
        });
  }

  /**
   * Names the acquirer to try.
   *
   * @return the one that {@link #next} has just given
   * @throws IllegalStateException if it gave none
   */
  public String acquirer() {
    String given = acquirer;
    if (given == null) {
      throw new IllegalStateException("there is no acquirer to try unless next() returned true");
    }
    return given;
  }

  /**
   * Takes any result of an attempt: the first, a later one, or a repeat. It never blocks.
   *
   * @param acquirer whose result it is
   * @param result what became of the attempt
   * @return a receipt, which most callers can ignore
   */
  public Receipt report(String acquirer, Result result) {
    return report(acquirer, result, "", "");
  }

  /**
   * Like {@link #report(String, Result)}. A decline is retried only if it has a code.
   *
   * @param acquirer whose result it is
   * @param result what became of the attempt
   * @param responseCode with its namespace, such as {@code iso:05}; or null
   * @return a receipt, which most callers can ignore
   */
  public Receipt report(String acquirer, Result result, String responseCode) {
    return report(acquirer, result, responseCode, "");
  }

  /**
   * Like {@link #report(String, Result, String)}, with a second code.
   *
   * @param acquirer whose result it is
   * @param result what became of the attempt
   * @param responseCode with its namespace, such as {@code iso:05}; or null
   * @param adviceCode such as {@code mac:03}; or null
   * @return a receipt, which most callers can ignore
   */
  public Receipt report(String acquirer, Result result, String responseCode, String adviceCode) {
    EarlierAttempt heard =
        EarlierAttempt.newBuilder()
            .setAcquirer(acquirer)
            .setResult(result)
            .setResponseCode(Objects.requireNonNullElse(responseCode, ""))
            .setAdviceCode(Objects.requireNonNullElse(adviceCode, ""))
            .build();
    return locked(() -> take(heard));
  }

  /** {@return ASCII text with no card number, from which either client can resume it on any pod} */
  public String save() {
    return locked(
        () -> {
          state.setIsRetryAdvised(!story().isEnded() && isRetryAdvised());
          String bin = state.getRequest().getPayment().getBin();
          return Sealed.seal(Texts.withoutCards(state.build(), bin));
        });
  }

  /** {@return oldest first, each with its firmest result; one that is under way has none} */
  public List<EarlierAttempt> attempts() {
    return locked(() -> state.getRequest().getEarlierList());
  }

  /** {@return the acquirer that approved it, if any has} */
  public Optional<String> approvedBy() {
    return attempts().stream()
        .filter(each -> each.getResult() == Result.RESULT_APPROVED)
        .map(EarlierAttempt::getAcquirer)
        .findFirst();
  }

  /** {@return whether an attempt has no final result yet, so that it may still be approved} */
  public boolean isOpen() {
    int ofFinal = firmness(Result.RESULT_DECLINED);
    return attempts().stream().anyMatch(each -> firmness(each.getResult()) < ofFinal);
  }

  /** {@return why {@link #next} gave nobody, as "code: explanation"; or else empty} */
  public String reason() {
    return reason;
  }

  /** {@return the latest decision, with its source and its chance of approval} */
  public Optional<Decision> decision() {
    return Optional.ofNullable(decision);
  }

  private Nobody objection() {
    RouteRequest request = state.getRequest();
    History.Story story = story();
    if (approvedBy().isPresent()) {
      return Nobody.APPROVED;
    }
    if (state.getMayBeCharged() || story.mayBeCharged()) {
      return Nobody.MAY_BE_CHARGED;
    }
    boolean isRetry = request.getEarlierCount() > 0;
    Nobody objection = isRetry ? client.line.answers.order(request).objection() : null;
    if (objection != null) {
      return objection;
    }
    if (isRetry && story.isEnded()) {
      return Nobody.NEVER_RETRY;
    }
    if (!mayGoOn) {
      return Nobody.RESUMED;
    }
    return isRetry && !isRetryAdvised() ? Nobody.NOT_ADVISED : null;
  }

  /** With what other flows and reports of this client have said of the payment. */
  private History.Story story() {
    RouteRequest request = state.getRequest();
    var payment = new History.PaymentKey(request.getPayment().getId(), request.getDecisionPoint());
    return client.line.outbox.history.story(payment);
  }

  private boolean isRetryAdvised() {
    if (state.getMayBeCharged()) {
      return false;
    }
    return lastReceipt == null ? state.getIsRetryAdvised() : lastReceipt.tryNextAcquirer();
  }

  private Receipt take(EarlierAttempt heard) {
    int number = numberOf(heard.getAcquirer());
    RouteRequest request = state.getRequest();
    state.setMayBeCharged(state.getMayBeCharged() || History.mayHaveCharged(heard.getResult()));
    ReportOutcomeRequest.Builder outcome =
        Decision.outcomeOf(request, state.getTokens(number), heard.getAcquirer(), heard.getResult())
            .setAttempt(number)
            .setResponseCode(heard.getResponseCode())
            .setAdviceCode(heard.getAdviceCode());
    Receipt receipt = client.report(outcome.build());
    Result before = request.getEarlier(number).getResult();
    if (before == Result.RESULT_UNSPECIFIED && number == request.getEarlierCount() - 1) {
      lastReceipt = receipt;
    }
    if (firmness(heard.getResult()) > firmness(before)) {
      state.getRequestBuilder().setEarlier(number, heard);
    }
    return receipt;
  }

  /** An acquirer that the gateway chose by itself becomes one more attempt. */
  private int numberOf(String name) {
    List<String> tried = attempts().stream().map(EarlierAttempt::getAcquirer).toList();
    if (tried.contains(name)) {
      return tried.indexOf(name);
    }
    addAttempt(name, ByteString.EMPTY);
    return tried.size();
  }

  private void addAttempt(String name, ByteString token) {
    state.getRequestBuilder().addEarlier(EarlierAttempt.newBuilder().setAcquirer(name));
    state.addTokens(token).setIsRetryAdvised(false);
    lastReceipt = null;
  }

  private <T> T locked(Supplier<T> step) {
    lock.lock();
    try {
      return step.get();
    } finally {
      lock.unlock();
    }
  }

  private static int firmness(Result result) {
    return switch (result) {
      case RESULT_PENDING -> 1;
      case RESULT_UNKNOWN -> 2;
      case RESULT_DECLINED, RESULT_NOT_SENT -> 3;
      case RESULT_APPROVED -> 4;
      default -> 0;
    };
  }
}
