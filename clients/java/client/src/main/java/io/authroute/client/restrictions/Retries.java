package io.authroute.client.restrictions;

import io.authroute.v1.EarlierAttempt;
import io.authroute.v1.ReportOutcomeRequest;
import io.authroute.v1.Restrictions;
import io.authroute.v1.Result;
import io.authroute.v1.RetrySettings;
import java.util.HashSet;
import java.util.List;
import java.util.Locale;
import java.util.Set;
import java.util.regex.Pattern;
import java.util.stream.Stream;

/** The user's retry settings. Until they are heard, no retry of a decline is advised or routed. */
public final class Retries {
  public static final int MAX_EARLIER = 64;
  private static final Pattern PUNCTUATION = Pattern.compile("(?U)[\\s_-]");
  private static final Pattern LEADING_ZEROS = Pattern.compile("^0+(?=[0-9]+$)");

  public final int maxDeclines;
  private final boolean areKnown;
  private final int maxAttempts;
  private final Set<String> advised;
  private final Set<String> notForbidden;

  public Retries(Restrictions restrictions) {
    RetrySettings settings = restrictions.getRetries();
    areKnown = restrictions.hasRetries();
    maxAttempts = settings.getMaxAttempts();
    maxDeclines = areKnown ? settings.getMaxDeclines() : MAX_EARLIER;
    advised = Set.copyOf(settings.getAdvisedCodesList());
    notForbidden = new HashSet<>(advised);
    notForbidden.addAll(settings.getAllowedCodesList());
  }

  /** Why nobody may follow these attempts, or null. */
  public Nobody objection(List<EarlierAttempt> earlier) {
    if (earlier.isEmpty()) {
      return null;
    }
    if (earlier.size() > MAX_EARLIER) {
      return Nobody.NO_ATTEMPTS_LEFT;
    }
    var sent = earlier.stream().filter(each -> each.getResult() != Result.RESULT_NOT_SENT).toList();
    if (sent.stream().anyMatch(each -> each.getResult() != Result.RESULT_DECLINED)) {
      return Nobody.MAY_BE_CHARGED;
    }
    if (!sent.isEmpty() && !areKnown) {
      return Nobody.NO_ADVICE;
    }
    if (sent.stream().anyMatch(each -> meansNever(each.getResponseCode(), each.getAdviceCode()))) {
      return Nobody.NEVER_RETRY;
    }
    return sent.size() >= maxDeclines ? Nobody.NO_ATTEMPTS_LEFT : null;
  }

  public boolean meansNever(String responseCode, String adviceCode) {
    return areKnown && !areAllIn(notForbidden, responseCode, adviceCode);
  }

  /** Another acquirer is advised after it while the payment has had fewer. */
  public int mostTries(ReportOutcomeRequest outcome) {
    if (outcome.getResult() == Result.RESULT_NOT_SENT) {
      return MAX_EARLIER;
    }
    boolean isAdvised =
        outcome.getResult() == Result.RESULT_DECLINED
            && !outcome.getResponseCode().isBlank()
            && areAllIn(advised, outcome.getResponseCode(), outcome.getAdviceCode());
    return isAdvised ? maxAttempts : 0;
  }

  public static String plainCode(String code) {
    String[] parts = code.toLowerCase(Locale.ROOT).split(":", 2);
    String name = parts.length > 1 ? PUNCTUATION.matcher(parts[1]).replaceAll("") : "";
    return parts[0].strip() + ":" + LEADING_ZEROS.matcher(name).replaceFirst("");
  }

  private static boolean areAllIn(Set<String> known, String... codes) {
    return Stream.of(codes).allMatch(code -> code.isBlank() || known.contains(plainCode(code)));
  }
}
