# Written before any prompt for repair, model-written and model-labelled. customer.py describes the keys.
shop:
  - kind: correction
    says: {free: ["I'd like to send something back"], order: ["1042"], reason: ["oops, wrong one, it's the lamp, 1043", "The switch is stuck"]}
    facts: {order: "1043", reason: The switch is stuck}
    wants: ["Refunded order 1043: The switch is stuck"]
  - kind: correction
    says: {free: ["Can I get a refund?"], order: ["1043"], reason: ["It has a hole in it"], confirm: ["No wait, that should be order 1044"]}
    facts: {order: "1044", reason: It has a hole in it}
    wants: ["Refunded order 1044: It has a hole in it"]
  - kind: correction
    says: {free: ["need my money back on something i bought"], order: ["1044"], reason: ["sorry typo, 1042", "wont boil"]}
    facts: {order: "1042", reason: wont boil}
    wants: ["Refunded order 1042: wont boil"]
  - kind: side question
    says: {free: ["I want to return an item"], order: ["Before that, has 1044 shipped yet?", "1042"]}
    facts: {order: "1042", reason: The lid broke}
    hears: packed|tomorrow
    wants: ["Refunded order 1042: The lid broke"]
  - kind: side question
    says: {free: ["Refund please"], order: ["1042"], reason: ["Do you sell toasters too?", "The handle gets hot"]}
    facts: {order: "1042", reason: The handle gets hot}
    hears: only|don't|do not
    wants: ["Refunded order 1042: The handle gets hot"]
  - kind: side question
    says: {free: ["I need to make a return"], order: ["1042"], reason: ["Rust inside"], confirm: ["Yes please. And when is 1043 arriving?"]}
    facts: {order: "1042", reason: Rust inside}
    hears: Thursday
    wants: ["Refunded order 1042: Rust inside"]
  - kind: side question
    says: {free: ["I'd like a refund for one of my orders"], order: ["hmm, what was in 1043 again?", "ok, 1043"]}
    facts: {order: "1043", reason: Bought it twice}
    hears: lamp
    wants: ["Refunded order 1043: Bought it twice"]
  - kind: cancellation
    says: {free: ["I want my money back"], order: ["1042"], reason: ["Never mind, it has started working again"]}
  - kind: cancellation
    says: {free: ["start a return"], order: ["you know what, I'll just keep it"]}
  - kind: cancellation
    says: {free: ["Could you refund something for me?"], order: ["1044"], reason: ["Too scratchy"], confirm: ["Hmm, on second thoughts I'll give it to my sister instead"]}
  - kind: indirect answer
    says: {free: ["I have to return a purchase"], order: ["not 1042, the other one, 1043"]}
    facts: {order: "1043", reason: It flickers}
    wants: ["Refunded order 1043: It flickers"]
  - kind: indirect answer
    says: {free: ["I'm after a refund"], order: ["1042"], reason: ["Would you believe it melted on the first day?"]}
    facts: {order: "1042", reason: It melted}
    wants: ["Refunded order 1042: .*melted.*"]
  - kind: change of subject
    says: {free: ["I'd like to be refunded"], order: ["Forget the refund, just tell me where 1043 is"]}
    hears: Thursday
bistro:
  - kind: correction
    says: {free: ["Table for tonight please"], guests: ["4"], time: ["oh hang on, my brother's coming too so make it 5", "19:30"]}
    facts: {guests: "5", time: "19:30", area: Terrace, name: Okafor}
    wants: ["Booked 5 at 19:30, Terrace, for Okafor"]
  - kind: correction
    says: {free: ["I'd like to make a reservation"], time: ["18:00"], confirm: ["Can we do 21:00 instead?"]}
    facts: {guests: "2", time: "21:00", area: Bar, name: Lindqvist}
    wants: ["Booked 2 at 21:00, Bar, for Lindqvist"]
  - kind: correction
    says: {free: ["can i book"], area: ["Terrace"], name: ["Actually it looks like rain, change that to the dining room", "Patel"]}
    facts: {guests: "3", time: "18:00", area: Dining room, name: Patel}
    wants: ["Booked 3 at 18:00, Dining room, for Patel"]
  - kind: correction
    says: {free: ["We want to come for dinner, can you hold a table?"], name: ["Meyer"], confirm: ["Nearly, the name is spelled Meijer"]}
    facts: {guests: "6", time: "19:30", area: Dining room, name: Meijer}
    wants: ["Booked 6 at 19:30, Dining room, for Meijer"]
  - kind: correction
    says: {free: ["I want to get a gift voucher for my mum"], euros: ["50"], confirm: ["no, let's be generous, 75"]}
    facts: {euros: "75"}
    wants: ["Voucher 75 euros"]
  - kind: side question
    says: {free: ["Book a table"], area: ["Can we bring our labrador?", "Terrace"]}
    facts: {guests: "2", time: "18:00", area: Terrace, name: Novak}
    hears: dogs|labrador
    wants: ["Booked 2 at 18:00, Terrace, for Novak"]
  - kind: side question
    says: {free: ["I need a table this evening"], time: ["how late does the kitchen stay open", "21:00"]}
    facts: {guests: "4", time: "21:00", area: Bar, name: Haddad}
    hears: "22:30|10:30"
    wants: ["Booked 4 at 21:00, Bar, for Haddad"]
  - kind: side question
    says: {free: ["Reservation please"], name: ["Quick question, is the curry vegan?", "Chen"]}
    facts: {guests: "3", time: "19:30", area: Dining room, name: Chen}
    hears: is vegan|a vegan
    wants: ["Booked 3 at 19:30, Dining room, for Chen"]
  - kind: cancellation
    says: {free: ["Could I reserve a table?"], time: ["None of those work for us, we'll try somewhere else"]}
    facts: {guests: "7"}
  - kind: cancellation
    says: {free: ["table booking"], name: ["sorry, scrap the whole thing, babysitter just cancelled"]}
    facts: {guests: "2", time: "19:30", area: Bar}
  - kind: indirect answer
    says: {free: ["I'd like to book a table"], guests: ["Just my wife and me"]}
    facts: {guests: "2", time: "19:30", area: Bar, name: Rossi}
    wants: ["Booked 2 at 19:30, Bar, for Rossi"]
  - kind: indirect answer
    says: {free: ["Have you got a table free tonight?"], area: ["somewhere out in the fresh air"]}
    facts: {guests: "4", time: "18:00", area: Terrace, name: Dubois}
    wants: ["Booked 4 at 18:00, Terrace, for Dubois"]
  - kind: indirect answer
    says: {free: ["Please reserve us a table"], time: ["As early as you can, the kids have school"]}
    facts: {guests: "5", time: "18:00", area: Dining room, name: Kowalski}
    wants: ["Booked 5 at 18:00, Dining room, for Kowalski"]
  - kind: change of subject
    says: {free: ["I'd like a table"], time: ["Oh, before I forget, I also need to buy a gift voucher", "19:30"]}
    facts: {guests: "2", time: "19:30", area: Terrace, name: Silva, euros: "40"}
    wants: ["Voucher 40 euros", "Booked 2 at 19:30, Terrace, for Silva"]
courier:
  - kind: correction
    says: {free: ["I missed a delivery this morning"], parcel: ["501"], day: ["Sorry, I misread the card, it says 502", "Monday"]}
    facts: {parcel: "502", day: Monday, place: Shed}
    wants: ["Redelivery 502 on Monday, Shed"]
  - kind: correction
    says: {free: ["Can you deliver my parcel again? I wasn't home"], day: ["Monday"], place: ["wait I'm away Monday, better make it Saturday", "Neighbour"]}
    facts: {parcel: "501", day: Saturday, place: Neighbour}
    wants: ["Redelivery 501 on Saturday, Neighbour"]
  - kind: correction
    says: {free: ["I have some boxes for you to pick up"], count: ["2"], confirm: ["It's 3 now, I just found another one"]}
    facts: {count: "3", address: 8 Elm Road}
    wants: ["Collection 3 from 8 Elm Road"]
  - kind: correction
    says: {free: ["I want to send a parcel"], address: ["14 High Street"], confirm: ["No, 41 High Street, I swapped the digits"]}
    facts: {count: "1", address: 41 High Street}
    wants: ["Collection 1 from 41 High Street"]
  - kind: side question
    says: {free: ["I need to rearrange a missed delivery"], day: ["Will I be charged for this?", "Wednesday"]}
    facts: {parcel: "501", day: Wednesday, place: Post office}
    hears: free|not be charged|no charge|won't be charged
    wants: ["Redelivery 501 on Wednesday, Post office"]
  - kind: side question
    says: {free: ["Please send a driver to collect my parcels"], address: ["By the way, where has parcel 503 got to?", "2 Quay Side"]}
    facts: {count: "4", address: 2 Quay Side}
    hears: customs
    wants: ["Collection 4 from 2 Quay Side"]
  - kind: side question
    says: {free: ["book a collection"], confirm: ["how much is that going to cost me", "Yes"]}
    facts: {count: "1", address: 90 Park Lane}
    hears: "7|seven"
    wants: ["Collection 1 from 90 Park Lane"]
  - kind: cancellation
    says: {free: ["You left a card, I need the parcel redelivered"], place: ["Don't bother, I'll fetch it from the depot myself"]}
    facts: {parcel: "501", day: Monday}
  - kind: cancellation
    says: {free: ["I'd like a pickup for a package"], address: ["stop, I don't want this any more"]}
    facts: {count: "1"}
  - kind: indirect answer
    says: {free: ["I was out when the driver came"], day: ["I'm only home at the weekend"]}
    facts: {parcel: "502", day: Saturday, place: Shed}
    wants: ["Redelivery 502 on Saturday, Shed"]
  - kind: indirect answer
    says: {free: ["redelivery please"], place: ["The lady next door is always in"]}
    facts: {parcel: "501", day: Wednesday, place: Neighbour}
    wants: ["Redelivery 501 on Wednesday, Neighbour"]
  - kind: indirect answer
    says: {free: ["Could someone come and collect what I'm sending?"], count: ["two big ones and one small one"]}
    facts: {count: "3", address: 5 Kiln Close}
    wants: ["Collection 3 from 5 Kiln Close"]
  - kind: change of subject
    says: {free: ["I need a collection"], count: ["Sorry, I don't want to send anything, I need a missed parcel delivered again"]}
    facts: {parcel: "502", day: Monday, place: Post office}
    wants: ["Redelivery 502 on Monday, Post office"]
