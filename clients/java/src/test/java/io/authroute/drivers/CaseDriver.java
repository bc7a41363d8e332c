package io.authroute.drivers;

import com.google.protobuf.util.JsonFormat;
import io.authroute.client.AuthrouteClient;
import io.authroute.client.Decision;
import io.authroute.client.Receipt;
import io.authroute.v1.Result;
import io.authroute.v1.RouteRequest;
import io.authroute.v1.RouteResponse;
import io.grpc.TlsChannelCredentials;
import java.io.BufferedReader;
import java.io.File;
import java.io.IOException;
import java.io.InputStreamReader;
import java.nio.charset.StandardCharsets;
import java.time.Duration;
import java.util.Collections;

/** Lets the shared cases in tests/clients use the Java client: a command a line, and an answer. */
public final class CaseDriver {
  private AuthrouteClient client;
  private Decision decision;
  private Receipt receipt;

  public static void main(String[] arguments) throws IOException {
    CaseDriver driver = new CaseDriver();
    var input = new BufferedReader(new InputStreamReader(System.in, StandardCharsets.UTF_8));
    for (String line; (line = input.readLine()) != null; ) {
      try {
        System.out.println(driver.run(line.split("\t")));
      } catch (IllegalArgumentException refusal) {
        System.out.println("\"refused\"");
      }
    }
  }

  private Object run(String[] words) throws IOException {
    return switch (words[0]) {
      case "open" -> open(words);
      case "route" -> describe(client.route(request(words[1])));
      case "route_async" -> describe(client.routeAsync(request(words[1])).join());
      case "route_all" ->
          client
              .routeAll(Collections.nCopies(Integer.parseInt(words[2]), request(words[1])))
              .stream()
              .filter(each -> each.reason().isEmpty())
              .count();
      case "report" -> (receipt = client.report(decision, words[1], Result.valueOf(words[2]))) != null;
      case "advice" -> receipt.tryNextAcquirer();
      case "available" -> client.isAvailable();
      case "flush" -> client.flush(Duration.ofMillis(Long.parseLong(words[1])));
      case "count" -> client.counters().get(words[1]).getAsLong();
      case "close" -> {
        client.close();
        yield true;
      }
      default -> throw new IllegalStateException(words[0]);
    };
  }

  private boolean open(String[] words) throws IOException {
    var builder =
        AuthrouteClient.builder(words[1])
            .deadline(Duration.ofMillis(Long.parseLong(words[2])))
            .maxQueuedOutcomes(Integer.parseInt(words[3]))
            .closeTimeout(Duration.ofMillis(500));
    if (words.length > 4) {
      var tls = TlsChannelCredentials.newBuilder().trustManager(new File(words[4]));
      builder.credentials(tls.keyManager(new File(words[5]), new File(words[6])).build());
    }
    client = builder.build();
    return true;
  }

  private static RouteRequest request(String json) throws IOException {
    RouteRequest.Builder request = RouteRequest.newBuilder();
    JsonFormat.parser().merge(json, request);
    return request.build();
  }

  private String describe(Decision made) throws IOException {
    decision = made;
    var response = RouteResponse.newBuilder().addAllAcquirers(made.acquirers());
    response.setSource(made.source()).setReason(made.reason());
    return JsonFormat.printer().omittingInsignificantWhitespace().print(response);
  }
}
