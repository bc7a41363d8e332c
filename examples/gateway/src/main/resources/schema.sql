create table if not exists payments (
  id text primary key,
  bin text not null,
  flow text not null -- from PaymentFlow.save()
);
