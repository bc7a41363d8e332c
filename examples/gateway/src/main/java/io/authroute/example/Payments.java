package io.authroute.example;

import java.util.Optional;
import org.springframework.jdbc.core.simple.JdbcClient;
import org.springframework.stereotype.Repository;

/** The gateway's own table, which all its instances share. */
@Repository
class Payments {
  record Row(String bin, String flow) {}

  private final JdbcClient database;

  Payments(JdbcClient database) {
    this.database = database;
  }

  /** False if the id is taken, as when a merchant sends the same payment twice. */
  boolean add(String id, String bin, String flow) {
    String insert = "insert into payments values (?, ?, ?) on conflict do nothing";
    return database.sql(insert).params(id, bin, flow).update() == 1;
  }

  /** False if another instance has changed it since it was read. */
  boolean replace(String id, String before, String after) {
    String update = "update payments set flow = ? where id = ? and flow = ?";
    return database.sql(update).params(after, id, before).update() == 1;
  }

  Optional<Row> find(String id) {
    String select = "select bin, flow from payments where id = ?";
    return database.sql(select).param(id).query(Row.class).optional();
  }
}
