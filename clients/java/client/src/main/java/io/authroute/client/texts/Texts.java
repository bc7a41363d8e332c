package io.authroute.client.texts;

import com.google.protobuf.Descriptors.FieldDescriptor;
import com.google.protobuf.Message;
import io.authroute.v1.Payment;
import java.nio.charset.StandardCharsets;
import java.util.List;

/**
 * Tidies texts as the sidecar does, and keeps card numbers out of what the client stores.
 *
 * <p>A numeric id often passes for a card number, and masking would make it another id. So such a
 * text is stored as a stand-in, which spells the digest that the sidecar would have made of it.
 */
public final class Texts {
  private static final String STAND_IN = "~hidden~";
  private static final int SHORT_BIN = 6;
  private static final int LONG_BIN = 8;

  private Texts() {}

  public static String tidy(String text, boolean isCode) {
    StringBuilder tidied = new StringBuilder(text.length());
    for (char symbol : text.toCharArray()) {
      if (symbol <= ' ' || symbol == '\u00a0') {
        tidied.append(isCode ? "" : " ");
      } else {
        boolean isCapital = 'A' <= symbol && symbol <= 'Z';
        tidied.append(isCode && isCapital ? Character.toLowerCase(symbol) : symbol);
      }
    }
    return tidied.toString().trim();
  }

  /** The payment's own card leaves nothing: beside its BIN, a digest would give it away. */
  public static String storedForm(String text, boolean isCode, String binDigits) {
    List<String> cards = Cards.in(text);
    if (cards.isEmpty()) {
      return text;
    }
    if (binDigits.length() >= SHORT_BIN
        && cards.stream().anyMatch(card -> card.contains(binDigits.substring(0, SHORT_BIN)))) {
      return "";
    }
    long digest = digest(tidy(text, isCode));
    StringBuilder standIn = new StringBuilder(STAND_IN);
    for (int shift = Long.SIZE - 4; shift >= 0; shift -= 4) {
      standIn.append((char) ('a' + (digest >>> shift & 15)));
    }
    return standIn.toString();
  }

  /** With every text in its stored form. Most messages' bytes show that none differs. */
  public static Message withoutCards(Message message, String givenBin) {
    if (!Cards.hasEnoughDigits(message.toByteString().toStringUtf8())) {
      return message;
    }
    return hide(message, String.join("", Cards.groups(givenBin)));
  }

  private static Message hide(Message message, String binDigits) {
    Message.Builder copy = message.toBuilder();
    message
        .getAllFields()
        .forEach((field, value) -> copy.setField(field, hide(field, value, binDigits)));
    if (copy instanceof Payment.Builder payment && binDigits.length() > LONG_BIN) {
      payment.setBin(binDigits.substring(0, LONG_BIN));
    }
    return copy.build();
  }

  private static Object hide(FieldDescriptor field, Object value, String binDigits) {
    if (value instanceof List<?> items) {
      return items.stream().map(item -> hide(field, item, binDigits)).toList();
    }
    if (value instanceof String text) {
      boolean isOfAttribute = field.getContainingType().getOptions().getMapEntry();
      return storedForm(text, isOfAttribute, binDigits);
    }
    return value instanceof Message part ? hide(part, binDigits) : value;
  }

  /** FNV-1a, then SplitMix64's scramble with the length. */
  private static long digest(String text) {
    byte[] encoded = text.getBytes(StandardCharsets.UTF_8);
    long value = 0xCBF29CE484222325L;
    for (byte each : encoded) {
      value = (value ^ Byte.toUnsignedLong(each)) * 0x100000001B3L;
    }
    value = value * 0x9E3779B97F4A7C15L + encoded.length + 1;
    value = (value ^ value >>> 30) * 0xBF58476D1CE4E5B9L;
    value = (value ^ value >>> 27) * 0x94D049BB133111EBL;
    return value ^ value >>> 31;
  }
}
