package io.authroute.client.texts;

import java.util.ArrayList;
import java.util.List;
import java.util.regex.Pattern;
import java.util.stream.Collectors;
import java.util.stream.Stream;

/** Finds what may be a card number. */
final class Cards {
  private static final int SHORTEST = 13;
  private static final int LONGEST = 19;
  private static final int[] DOUBLED = {0, 2, 4, 6, 8, 1, 3, 5, 7, 9};
  private static final Pattern LETTERS = Pattern.compile("[A-Za-z]+");
  private static final Pattern DIGITS = Pattern.compile("\\p{Nd}+");
  private static final Pattern PADDING = Pattern.compile("^0+");

  private Cards() {}

  /** Whole groups of digits that pass the Luhn check, or a usual card that runs on into more. */
  static List<String> in(String text) {
    List<String> cards = new ArrayList<>();
    for (String piece : hasEnoughDigits(text) ? LETTERS.split(text) : new String[0]) {
      List<String> groups = groups(piece);
      for (int first = 0; first < groups.size(); first++) {
        if (unpadded(groups.get(first)).length() > LONGEST) {
          cards.add(groups.get(first));
        }
        String digits = "";
        for (String more : groups.subList(first, Math.min(first + LONGEST, groups.size()))) {
          digits = unpadded(digits + more);
          int usual = Math.min(digits.startsWith("3") ? 15 : 16, digits.length());
          Stream.of(digits, digits.substring(0, usual)).filter(Cards::isCard).forEach(cards::add);
        }
      }
    }
    return cards;
  }

  /** With no letter between them. Few texts have, and this is quick to tell. */
  static boolean hasEnoughDigits(String text) {
    int digits = 0;
    for (int at = 0; at < text.length() && digits < SHORTEST; at++) {
      int symbol = text.codePointAt(at);
      boolean isLetter = 'a' <= (symbol | ' ') && (symbol | ' ') <= 'z';
      digits = isLetter ? 0 : digits + (Character.isDigit(symbol) ? 1 : 0);
    }
    return digits == SHORTEST;
  }

  /** With the digits of any script as 0 to 9. */
  static List<String> groups(String text) {
    return DIGITS.matcher(text).results().map(group -> plain(group.group())).toList();
  }

  private static String plain(String digits) {
    return digits
        .codePoints()
        .mapToObj(digit -> String.valueOf(Character.digit(digit, 10)))
        .collect(Collectors.joining());
  }

  private static String unpadded(String digits) {
    return PADDING.matcher(digits).replaceFirst("");
  }

  private static boolean isCard(String digits) {
    int sum = 0;
    for (int back = 0; back < digits.length(); back++) {
      int digit = digits.charAt(digits.length() - 1 - back) - '0';
      sum += back % 2 == 0 ? digit : DOUBLED[digit];
    }
    return SHORTEST <= digits.length() && digits.length() <= LONGEST && sum % 10 == 0;
  }
}
