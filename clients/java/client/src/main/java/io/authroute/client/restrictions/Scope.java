package io.authroute.client.restrictions;

import static io.authroute.client.texts.Texts.tidy;

import com.google.protobuf.Descriptors.FieldDescriptor;
import io.authroute.client.texts.Texts;
import io.authroute.v1.Condition;
import io.authroute.v1.Payment;
import io.authroute.v1.RouteRequest;
import java.util.List;
import java.util.Set;
import java.util.function.Predicate;
import java.util.stream.Collectors;
import java.util.stream.Stream;

/** The requests that meet all of some conditions, as docs/client-specification.md specifies. */
public final class Scope {
  private static final int BIN_DIGITS = 8;
  private static final String ATTRIBUTE = "attributes.";

  private final List<Predicate<RouteRequest>> tests;

  public Scope(List<Condition> conditions) {
    tests = conditions.stream().map(Scope::test).toList();
  }

  public boolean contains(RouteRequest request) {
    for (Predicate<RouteRequest> test : tests) {
      if (!test.test(request)) {
        return false;
      }
    }
    return true;
  }

  public static int attemptOf(RouteRequest request) {
    return request.getAttempt() == 0 ? request.getEarlierCount() : request.getAttempt();
  }

  private static Predicate<RouteRequest> test(Condition condition) {
    return switch (condition.getField()) {
      case "attempt" -> request -> covers(condition, Integer.toUnsignedLong(attemptOf(request)));
      case "amount_minor" -> request -> covers(condition, request.getPayment().getAmountMinor());
      case "bin" -> request -> coversBin(condition, request.getPayment().getBin());
      default ->
          condition.getField().startsWith(ATTRIBUTE)
              ? attributeTest(condition)
              : textTest(condition);
    };
  }

  private static Predicate<RouteRequest> attributeTest(Condition condition) {
    Set<String> texts = spellings(condition);
    String name = condition.getField().substring(ATTRIBUTE.length());
    return request ->
        request.getPayment().getAttributesMap().entrySet().stream()
            .filter(each -> tidy(each.getKey(), true).equals(name))
            .anyMatch(each -> texts.contains(tidy(each.getValue(), true)));
  }

  private static Predicate<RouteRequest> textTest(Condition condition) {
    Set<String> texts = spellings(condition);
    FieldDescriptor field = Payment.getDescriptor().findFieldByName(condition.getField());
    if (field == null) {
      return request -> false; // this client cannot send that field either
    }
    return request -> {
      String text = tidy(request.getPayment().getField(field).toString(), condition.getIsCode());
      if (text.isEmpty() && condition.getField().equals("rollout_id")) {
        text = tidy(request.getPayment().getId(), condition.getIsCode());
      }
      return texts.contains(text);
    };
  }

  private static boolean coversBin(Condition condition, String bin) {
    long low = 0;
    long size = (long) Math.pow(10, BIN_DIGITS); // of the range that its leading digits leave open
    boolean hasDigits = false;
    for (int at = 0; at < bin.length() && bin.charAt(at) != '*' && size > 1; at++) {
      char symbol = bin.charAt(at);
      if ('0' <= symbol && symbol <= '9') {
        size /= 10;
        low += (symbol - '0') * size;
        hasDigits = true;
      }
    }
    return hasDigits && covers(condition, low, low + size - 1);
  }

  private static boolean covers(Condition condition, long value) {
    return covers(condition, value, value);
  }

  private static boolean covers(Condition condition, long low, long high) {
    return condition.getRangesList().stream()
        .anyMatch(range -> range.getLow() <= low && high <= range.getHigh());
  }

  /** A payment that was saved and resumed has its texts in their stored form. */
  private static Set<String> spellings(Condition condition) {
    return condition.getTextsList().stream()
        .flatMap(text -> Stream.of(text, Texts.storedForm(text, false, "")))
        .collect(Collectors.toSet());
  }
}
