package io.authroute.client.restrictions;

import io.authroute.v1.Restriction;
import io.authroute.v1.Restrictions;
import io.authroute.v1.RouteRequest;
import java.util.ArrayList;
import java.util.LinkedHashSet;
import java.util.List;

/** Who may take which payments. */
public final class Rules {
  private record Rule(Restriction restriction, Scope scope) {}

  private final List<Rule> rules;

  public Rules(Restrictions restrictions) {
    rules =
        restrictions.getRestrictionsList().stream()
            .map(each -> new Rule(each, new Scope(each.getConditionsList())))
            .toList();
  }

  /** Those that no restriction forbids, each once, in their order. */
  public List<String> allowed(RouteRequest request, List<String> acquirers) {
    List<String> names = new ArrayList<>(new LinkedHashSet<>(acquirers));
    for (Rule rule : rules) {
      Restriction restriction = rule.restriction();
      if (restriction.getDecisionPoint().equals(request.getDecisionPoint())
          && rule.scope().contains(request)) {
        if (restriction.getAllowCount() > 0) {
          names.retainAll(restriction.getAllowList());
        }
        names.removeAll(restriction.getDenyList());
      }
    }
    return names;
  }
}
